/* The stores of workspaces that are gone. Each may be the only copy of one, so they go only when that is asked for. */
#pragma once

#include "common/base/error.h"

/* Appends the paths of this tenant's such workspaces, or `only` that one. With `remove` it deletes their stores. */
bool gone_find(const char *tenant, const char *only, bool remove, json_t *workspaces, GError **error);
