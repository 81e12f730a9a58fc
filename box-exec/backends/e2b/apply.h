/* Making the sandbox's changes on the host, without following a symlink or losing a change of the host's. */
#pragma once

#include "box-exec/backends/e2b/sync-state.h"
#include "common/workspace/unpack.h"

/* The caller acts as the root's owner. */

bool apply_removal(struct mirror *mirror, const struct sync_root *root, const char *path, GError **error);
bool apply_directory(struct mirror *mirror, const struct sync_root *root, const char *path, GError **error);

/* `entry` is the unpacker's current one, a file or a symlink. */
bool apply_file(struct mirror *mirror, const struct sync_root *root, struct box_unpacker *unpacker,
		const struct box_archive_entry *entry, GError **error);
