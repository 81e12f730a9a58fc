/* Paths within an image. A clean one has no empty part, "." or "..", and the root's is empty. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
	PATH_MAX_BYTES = 3900, /* leaves room in PATH_MAX for a layer's place in the store */
	PATH_MAX_DEPTH = 256,
};

/* NULL with EXDEV if it leads out of the root, or with ENAMETOOLONG. */
char *path_clean(const char *path);

char *path_parent(const char *path);
const char *path_name(const char *path);

/* The target of the symlink at a clean path, none of whose parents is one; or NULL if there is no symlink. */
typedef char *path_link_reader(void *user, const char *path);

/* Follows symlinks as a process whose root this is would. What is missing is taken as written. NULL sets errno. */
char *path_resolve(const char *path, path_link_reader *read_link, void *user);
