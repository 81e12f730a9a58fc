/* What `read` does with a file that is not text. */
#pragma once

#include "common/base/error.h"

#include <sys/stat.h>

/* The media type that a file's first bytes show, or NULL for text. With `by_signature_only`, the rest is text. */
const char *binary_type(int fd, bool by_signature_only);

/* The result of reading a file of that type: an image that models take, or else a refusal. */
json_t *read_binary(int fd, const struct stat *st, const char *name, const char *type, GError **error);
