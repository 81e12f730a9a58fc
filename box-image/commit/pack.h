/* From an overlay's upper directory to a layer's tar. A command has made the directory, and may still be changing it.
 */
#pragma once

#include "common/base/error.h"

/*
 * Leaves out what is at or beneath the absolute paths `omitted`, and the directories that only lead to those.
 * Fails with BOX_BUSY if it sees a file change.
 */
bool pack_changes(const char *upper, char *const *omitted, int output, GError **error);
