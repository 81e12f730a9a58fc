/* Near misses in the config's name and keys. What they were to set may be a restriction, so none passes in silence. */
#pragma once

#include "common/base/error.h"

/* Fails if `path` is missing and a file beside it seems meant to be it. If both are there, it warns. */
bool box_config_check_file_name(const char *path, GError **error);

/* The setting or section that an unknown key, without "box.", seems to mean; or NULL. */
char *box_config_key_meant(const char *key);

/* Fails on an unknown key that seems to mean another, and warns of any other: LangBot may have added it. */
bool box_config_check_unknown_key(const char *source, const char *key, GError **error);
