/* How much each file changed. */
#pragma once

#include "box-checkpoint/diff/version.h"

GArray *stat_new(void);
bool stat_add(GArray *rows, const char *path, const struct version *before, const struct version *after,
	      GError **error);
void stat_print(const GArray *rows);

/* Sets "insertions" and "deletions", or else "binary". */
bool stat_to_json(json_t *change, const struct version *before, const struct version *after, GError **error);
