/* Finding skills. The disk is read on every call, so a new skill needs no restart. */
#pragma once

#include "common/skills/skill.h"

/* box's own files in a store: records, the lock and work in progress. Discovery does not look in it. */
#define BOX_STORE_PRIVATE ".box"

/* Whether no search enters a directory of this name. The top of a store hides its tenants. */
bool box_store_passes_over(const char *name, bool hides_tenants);

/*
 * Every package in or beneath `root`, as struct box_skill, sorted by name and then by path; names may repeat. Those
 * that do not load are added to `problems` as {path, error}.
 */
GPtrArray *box_skills_discover(const char *root, json_t *problems, GError **error);

/*
 * A tenant's skills, one for each name, sorted by it. Of two with one name the newer SKILL.md wins, as in LangBot, and
 * the other is a problem. The tenant and `problems` may be NULL.
 */
GPtrArray *box_store_list(const char *tenant, json_t *problems, GError **error);

/* The skill of that name in such a list, or NULL. */
const struct box_skill *box_skills_named(const GPtrArray *skills, const char *name);

/*
 * One of them, or BOX_SKILL_NOT_FOUND with the likely names. `bound` is NULL or lists the only names that exist for
 * the caller, in the message too.
 */
struct box_skill *box_store_find(const char *tenant, const char *name, char *const *bound, GError **error);

/*
 * For a catalogue: the skills in `bound`, or all if that is NULL, without their instructions and front_matter. A name
 * that no skill has is BOX_SKILL_NOT_FOUND.
 */
GPtrArray *box_store_list_bound(const char *tenant, char *const *bound, json_t *problems, GError **error);

/* The names in the values of --only, each "A,B"; NULL when the flag was not given. */
char **box_store_split_names(char *const *values);
