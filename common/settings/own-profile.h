/* The operator's own profiles, box.profiles.NAME in the config. Each is the default one with values for some flags. */
#pragma once

#include "common/base/error.h"

/* Makes the profile unless it has been made. `source`, such as FILE:LINE, starts an error's message. */
bool box_own_profile_declare(const char *name, const char *source, GError **error);

/* Checks and sets one flag's value. Relative paths start at `base`. */
bool box_own_profile_set(const char *name, const char *flag, json_t *value, const char *source, const char *base,
			 GError **error);

/* Adds each profile's keys to the settings of box_config_describe, with the variables' values masked. */
void box_own_profiles_describe(json_t *settings);
