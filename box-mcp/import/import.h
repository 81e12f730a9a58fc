/* Reads the servers in other programs' configs. */
#pragma once

#include "common/base/error.h"

/*
 * Returns {NAME: server}, and adds {"name","reason"} to `skipped` for each entry that box does not host. The options
 * of `model`, a record, go to every server; its variables go only to those that mention them. `only` may be NULL.
 */
json_t *import_file(const char *path, const json_t *model, char **only, json_t *skipped, GError **error);
