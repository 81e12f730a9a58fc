/* A request on standard input, within bounds that are checked before memory is spent. */
#pragma once

#include "common/base/error.h"

/* For a read of standard input that failed. Returns false. */
bool box_fail_to_read_input(GError **error);

/*
 * All of standard input, for a JSON parser. It fails past `limit` bytes, with `hint`, and past 100,000 values, since a
 * parsed value takes up to a hundred times the room of its text.
 */
GString *box_read_json_input(size_t limit, const char *hint, GError **error);
