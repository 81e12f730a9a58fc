#pragma once

#include "common/base/error.h"

#define BOM "\xef\xbb\xbf"

bool starts_with_bom(const char *bytes, size_t length);

/* Fails if the file starts with the byte-order mark of UTF-16 or UTF-32, in which no byte means what it seems to. */
bool refuse_wide_text(const char *start, size_t length, const char *name, GError **error);
