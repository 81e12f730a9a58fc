/* A layer of a container image: the tar within its compression, with the SHA-256 of both. */
#pragma once

#include "common/base/error.h"

#include <archive.h>

/* Makes `tar` read what `compressed` decompresses from standard input. It reads nothing yet. */
void layer_connect(struct archive *tar, struct archive *compressed);

/* Reads what follows the tar's last entry, and returns the tar's digest; or NULL, with the cause in `tar`. */
char *layer_finish(struct archive *tar);

/* Reads the rest of the input. A wrong digest explains any damage, so it takes the place of an earlier error. */
bool layer_check_digest(const char *digest, GError **error);
