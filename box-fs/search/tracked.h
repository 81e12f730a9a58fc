/* The paths in a repository's index. No ignore rule hides them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
	TRACKED_MAX_MIB = 128
};

/* Gives a file of the git directory, or NULL. */
typedef GString *git_file_reader(const char *name, void *data);

/* NULL if the paths take more than TRACKED_MAX_MIB. */
struct tracked *tracked_read(git_file_reader *read_file, void *data, size_t hash_size);
void tracked_free(struct tracked *tracked);

/* The bytes that it holds. */
size_t tracked_size(const struct tracked *tracked);

/* Whether it has this path, or one beneath it. */
bool tracked_has(const struct tracked *tracked, const char *path);
