/* Git LFS keeps a large file outside its repository. Archives, and clones made without it, hold a pointer instead. */
#pragma once

#include "common/workspace/tree-writer.h"

/* Fails, naming the file, if the package at `path` holds a pointer. */
bool lfs_refuse_pointers(int parent, const char *path, GError **error);

/* Replaces each pointer with its file from GitHub's `repository`, which is counted against the tree's limits. */
bool lfs_fetch_files(int parent, const char *path, const char *repository, struct box_tree_writer *tree,
		     GError **error);
