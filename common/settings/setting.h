/* The table of settings, and the checks on a value, wherever it comes from. Programs use common/settings/config.h. */
#pragma once

#include "common/base/error.h"
#include "common/settings/profile.h"

enum box_setting_type {
	BOX_SETTING_BOOL,
	BOX_SETTING_INT,
	BOX_SETTING_REAL,
	BOX_SETTING_TEXT,
	BOX_SETTING_SECRET,
	BOX_SETTING_NAME, /* text in which letter case means nothing */
	BOX_SETTING_PROFILE,
	BOX_SETTING_NETWORK, /* "off", "public" or "on" */
	BOX_SETTING_PATH,
	BOX_SETTING_DATA_PATH, /* relative to local.host_root */
	BOX_SETTING_PATHS,
	BOX_SETTING_WORKSPACE_PATHS, /* kept as written, since they are relative to a workspace */
	BOX_SETTING_TEXTS,
	BOX_SETTING_SECRET_RULES, /* see common/settings/secret-rules.h */
	BOX_SETTING_PORTS,        /* see common/settings/ports.h */
	BOX_SETTING_HOSTS,        /* see common/settings/hosts.h */
};

struct box_setting {
	const char *key;
	enum box_setting_type type;
	const char *fallback; /* the default, as text; NULL for a number or a list that has none */
	double min, max;
};

extern const struct box_setting box_settings[];
extern const size_t box_setting_count;

/* NULL for an unknown key. */
const struct box_setting *box_setting_find(const char *key);

/* Whether the key holds other keys, as "local" does. */
bool box_setting_is_section(const char *key);

/*
 * Returns `given` in the setting's own JSON type, or JSON null when it asks for the default. Any type may be given as
 * a string. Relative paths start at `base`, or at the working directory when that is NULL. An error says only what
 * is wrong with the value, as in "must be true or false, not 7".
 */
json_t *box_setting_check(const struct box_setting *setting, const json_t *given, const char *base, GError **error);

/* Accepts true, yes, on, 1 and their opposites, in any letter case. */
bool box_text_to_bool(const char *text, bool *value);

/* Accepts public, or what box_text_to_bool does. */
bool box_text_to_network(const char *text, enum box_network *mode);

/* "off", "listed", "public" or "on" */
const char *box_network_name(enum box_network mode);

/* Accepts a finite decimal number. */
bool box_text_to_number(const char *text, double *value);

/* An absolute path without ".", ".." or doubled slashes. A NULL base is the working directory. */
char *box_absolute_path(const char *path, const char *base);
