/* A change to a file or a symlink, in the form that `git apply` takes. */
#pragma once

#include "box-checkpoint/diff/version.h"

/* On a terminal it is for reading instead. Fails with BOX_TOO_LARGE after naming a file that no patch can hold. */
bool print_patch(const char *path, const struct version *before, const struct version *after, GError **error);
