/*
 * The settings: LangBot's `box:` block, from defaults, a file, BOX__* variables and flags, each beating the one before.
 * A key is named without "box.", as in "local.profile". Asking for a key that is not in the table is a bug, and aborts.
 */
#pragma once

#include "common/base/error.h"
#include "common/settings/profile.h"

/* Reads the file (`path`, or when NULL the usual places) and the variables. Unknown keys are warned about. */
bool box_config_load(const char *path, GError **error);

/* Where a later call may look for the file: the user's directories for it, and the files. They need not exist. */
char **box_config_directories(void);
char **box_config_files(void);

/* Sets one key from a flag such as "--profile", with the same checks as a value from the file. */
bool box_config_set(const char *key, const char *text, const char *flag, GError **error);

/* The same from JSON. `source` starts an error's message; relative paths start at `base`, or the working directory. */
bool box_config_assign(const char *key, const json_t *value, const char *source, const char *base, GError **error);

/* Remembers the settings as they are, and goes back to those. */
void box_config_mark(void);
void box_config_revert(void);

/* The values belong to the config. Paths are absolute and normalised; their symlinks are not resolved. */
const char *box_config_string(const char *key); /* never NULL */
char *const *box_config_list(const char *key);  /* never NULL */
gint64 box_config_int(const char *key);
double box_config_real(const char *key);
bool box_config_bool(const char *key);

/* The profile that box.local.profile names. */
const struct box_profile *box_profile_current(void);

/* Whether a file, a variable or a flag gave the key a value. */
bool box_config_is_set(const char *key);

/* Fails, naming the key and where it was set, when box.enabled is false. `what` is, say, "running commands". */
bool box_config_require_enabled(const char *what, GError **error);

/* {"file": PATH or null, "settings": {"box.KEY": {"value": ..., "source": ...}}}, with secrets masked. */
json_t *box_config_describe(void);
