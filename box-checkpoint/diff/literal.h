/* git's binary patches. */
#pragma once

#include "box-checkpoint/diff/version.h"

/* Prints both versions whole, so that `git apply -R` works too, in memory that does not grow with them. */
bool print_binary_patch(const struct version *before, const struct version *after, GError **error);
