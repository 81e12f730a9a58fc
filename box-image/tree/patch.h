/*
 * A layer is unpacked alone, so that images can share it, but a tar is meant to be unpacked onto the layers below. A
 * patch is a small layer, stacked on it, that makes up the difference:
 *
 * - a directory that has no entry keeps the mode that it has below;
 * - if it is a symlink below, the symlink stays, and the files go where that leads;
 * - a hard link to a file below is made;
 * - a directory with whiteouts and nothing below it gets a twin, since overlayfs lists those of an unmerged one.
 */
#pragma once

#include "box-image/tree/tree.h"
#include "common/base/error.h"

/* `trees` are paths from `base`, the lowest first. The last is the patch, empty so far, and its layer comes before. */
bool patch_write(int base, const GPtrArray *trees, struct tree *patch, GError **error);
