/* Reading the fields of a request. One that is null counts as absent, and keeps the value that it was given before. */
#pragma once

#include "common/base/error.h"

/* Replaces *text, which may be NULL, with a trimmed copy. */
bool field_text(const json_t *data, const char *key, char **text, GError **error);
/* The same for one that must end up not empty. */
bool field_name(const json_t *data, const char *key, char **text, GError **error);
/* The same for an absolute path. An empty one counts as absent. */
bool field_path(const json_t *data, const char *key, char **path, GError **error);

/* Sets *word to one of `words`, which ends with NULL. */
bool field_word(const json_t *data, const char *key, const char *const *words, const char **word, GError **error);

bool field_real(const json_t *data, const char *key, double least, double most, double *number, GError **error);
bool field_whole(const json_t *data, const char *key, gint64 least, gint64 most, gint64 *number, GError **error);
bool field_switch(const json_t *data, const char *key, bool *on, GError **error);

/* These return NULL on failure: the strings of a list, and `env` as KEY=VALUE. */
char **field_strings(const json_t *data, const char *key, GError **error);
char **field_environment(const json_t *data, GError **error);
