#pragma once

#include "common/base/error.h"

#define BOM "\xef\xbb\xbf"

bool starts_with_bom(const char *bytes, size_t length);

/* "UTF-16" or "UTF-32" if the file starts with such a byte-order mark, so that no byte means what it seems to. */
const char *wide_text_name(const char *start, size_t length);

/* Fails on those, for a caller that does not decode them. */
bool refuse_wide_text(const char *start, size_t length, const char *name, GError **error);
