/* Writes files that someone else has named beneath a directory, within limits. No symlink is ever followed. */
#pragma once

#include "common/base/error.h"

#include <sys/types.h>

struct box_tree_writer_limits {
	guint64 bytes, entries, depth;
};

struct box_tree_writer {
	int root;
	uid_t uid; /* of all that is made; -1 leaves the owner alone */
	gid_t gid;
	struct box_tree_writer_limits limits;
	guint64 bytes, entries; /* so far */
};

/* Counts an entry, or bytes, against the limits. The functions below do so themselves. */
bool box_tree_count(struct box_tree_writer *tree, const char *path, guint64 entries, guint64 bytes, GError **error);

/* Paths are relative, and missing parents are made. Modes are 0755 and 0644, whatever the umask. */

/* Returns the directory's descriptor, or -1. It may exist already. */
int box_tree_directory(struct box_tree_writer *tree, const char *path, GError **error);

/* Returns the descriptor of a new file, for box_tree_write, or -1. */
int box_tree_file(struct box_tree_writer *tree, const char *path, bool executable, GError **error);
bool box_tree_write(struct box_tree_writer *tree, int file, const char *path, const void *bytes, size_t length,
		    GError **error);

/* A new file with the content of the open file `from`. If not everyone may read that, only the owner may read this. */
bool box_tree_copy(struct box_tree_writer *tree, const char *path, int from, bool executable, GError **error);

/* The target is not looked at. */
bool box_tree_symlink(struct box_tree_writer *tree, const char *path, const char *target, GError **error);
