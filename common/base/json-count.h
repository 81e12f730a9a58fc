/* Parsed, each JSON value takes up to 300 bytes, so the length of a stranger's text does not bound its cost. */
#pragma once

#include <stddef.h>

/* About how many values are nested in a text, which need not be valid. */
size_t box_json_count_values(const char *text, size_t length);
