/* What overlayfs would show of some layers, as a plain directory. */
#pragma once

#include "box-exec/confine/identity.h"

/*
 * Fills the empty directory `flat` from `layers`, the lowest first. With an `owner` the files are copies, and that
 * one's. Without, they are hard links where they can be, and so must never be written.
 */
bool flatten(char *const *layers, int flat, const struct identity *owner, GError **error);
