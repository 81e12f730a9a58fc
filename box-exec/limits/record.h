/* The note of a sandbox's cgroups, from which limits_remove_leftovers cleans up after a killed keeper. */
#pragma once

#include "common/base/error.h"

/* `paths` is an array of strings. */
bool record_write(int record, json_t *paths, GError **error);
