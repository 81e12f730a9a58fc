#pragma once

#include <stdbool.h>

/*
 * Takes from box-init, and so from every command, what no backend should leave it. Returns NULL, or the step that
 * failed with its cause in errno. `box-init --unconfined`, for the host backend, does not call it.
 * `root` is for a sandbox with a writable root.
 */
const char *confine(bool root);
