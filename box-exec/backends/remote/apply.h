/* Making the sandbox's changes on the host, without following a symlink or losing a change of the host's. */
#pragma once

#include "box-exec/backends/remote/sync-state.h"

/* The caller acts as the root's owner. */

bool apply_removal(struct mirror *mirror, const struct sync_root *root, const char *path, GError **error);
bool apply_directory(struct mirror *mirror, const struct sync_root *root, const char *path, GError **error);

/* A file or a symlink, as mirror->remote has it. Its content is in `download`, at `offset`. */
bool apply_file(struct mirror *mirror, const struct sync_root *root, const char *path, int download, off_t offset,
		GError **error);
