/* The note of a sandbox's cgroups, from which record_remove_cgroups cleans up after a killed keeper. */
#pragma once

#include "common/base/error.h"

#define RECORD_NAME "cgroups.json"

/* `paths` is an array of strings. */
bool record_write(int record, json_t *paths, GError **error);

/* Removes the cgroups that a killed keeper noted in `record`. Returns false if one is still in use. */
bool record_remove_cgroups(int record);
