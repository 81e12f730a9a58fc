/* LangBot's skill actions, carried out on the store. */
#pragma once

#include "common/skills/skill.h"

struct request {
	const char *tenant; /* NULL for a LangBot older than tenants */
	const json_t *data;
	const char *archive; /* the path of an upload, or NULL */
};

/* Returns the data of the answer. */
typedef json_t *action_function(const struct request *request, GError **error);

/* A trimmed copy of a string, which is "" for null. An absent one is `fallback`, or if that is NULL an error. */
char *request_text(const json_t *object, const char *key, const char *fallback, GError **error);

/* The installed skill that data.name names. */
struct box_skill *request_skill(const struct request *request, GError **error);

/* A skill in LangBot's form. */
json_t *request_describe(const struct box_skill *skill);
