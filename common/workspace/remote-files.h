/* A remote sandbox's /tmp and home are not on this machine, so the file tools read a copy. */
#pragma once

#include "common/workspace/session-files.h"

/*
 * Returns a descriptor of a copy of the file or directory, or -1. For a directory it sets *tree to the copy's path,
 * which the caller removes, after a failure too.
 */
int box_remote_open(const struct box_session_files *files, const char *path, char **tree, GError **error);
