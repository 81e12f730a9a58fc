/* Each client has its own words for a server's entry. This gives them one form. */
#pragma once

#include "common/base/error.h"

/*
 * Returns an object with any of: "type", "url", "command" (text or a list), "args", "env", "envFile", "cwd", "timeout",
 * "tools" (the only ones allowed), "disabled" (true), "box" (LangBot's block), "limit" (a key that restricts the server
 * in a way that box would not) and "unknown" (the keys that box does not know). Null counts as absent, and letter case
 * is overlooked.
 */
json_t *import_keys_read(json_t *entry, GError **error);

/* The error for one of the "unknown" keys. */
bool import_keys_refuse(const char *key, GError **error);
