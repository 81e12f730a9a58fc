/* JSON as editors save their settings: with comments, trailing commas and perhaps a BOM. */
#pragma once

#include "common/base/error.h"

/* The path "-" is stdin. An error has the line and the cause, and quotes nothing of the file. */
json_t *jsonc_load(const char *path, GError **error);

/* In any letter case. Null counts as absent. */
json_t *jsonc_member(json_t *object, const char *name);
