/* A small tree of public files, such as a sandbox's /etc, as a list in memory. Failures leave their cause in errno. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct listed_file {
	char *path;       /* relative to the top */
	mode_t mode;      /* a regular file, a symlink, or a directory that is to be there even if empty */
	GString *content; /* of a symlink, where it leads; of a directory, NULL */
};

GPtrArray *file_list_new(void);

/* Takes over `content`. Anyone may read the file, and of its permissions only "executable" is kept. */
void file_list_add(GPtrArray *files, const char *path, mode_t mode, GString *content);

/* Makes the directory `name` in `parent`, with the files in it. Of two with one path, the first counts. */
bool file_list_write(const GPtrArray *files, int parent, const char *name);

/* Reads back what file_list_write made, or returns NULL. */
GPtrArray *file_list_read(int parent, const char *name);
