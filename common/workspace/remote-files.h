/* A remote sandbox's /tmp and home are not on this machine, so the file tools read a copy. */
#pragma once

#include "common/workspace/session-files.h"

/*
 * Returns a descriptor of a copy of the file or directory, or -1. The path of a directory's copy is added to `litter`,
 * for the caller to remove.
 */
int box_remote_open(const struct box_spec *spec, const struct box_session_files *files, const char *path,
		    GPtrArray *litter, GError **error);
