/* Copying a package out of a directory that is not trusted, and may be changing. */
#pragma once

#include "common/workspace/tree-writer.h"

/*
 * Copies `path` beneath `source` to the root of `tree`, by stage_copy's rules for links. `label` names the package in
 * messages. `store` is a directory that the package must not hold.
 */
bool copy_package(struct box_tree_writer *tree, int source, const char *path, const char *label, int store,
		  GError **error);
