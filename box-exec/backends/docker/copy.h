#pragma once

#include "common/base/error.h"

/*
 * Makes `name` in the directory `to` a copy of `source`, touching only what differs, or removes it if the source has
 * gone. No symlink is followed. Anyone may read the copy. Nothing else may write beneath `to`.
 */
bool mirror(const char *source, int to, const char *name, GError **error);
