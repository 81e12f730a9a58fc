/* The skills as a model is told of them. */
#pragma once

#include <glib.h>
#include <jansson.h>

/*
 * The skills in `bound`, or all if that is NULL, without instructions and front matter. A bound name that no skill has
 * is no error here, and a store that cannot be read is only warned of.
 */
GPtrArray *box_catalogue_skills(const char *tenant, char *const *bound);

/* The <available_skills> block for an array of struct box_skill. Empty without any: it would only puzzle a model. */
GString *box_catalogue(const GPtrArray *skills);

/*
 * Lists the skills, and keeps all of `text` within `room` bytes: descriptions are shortened first, then left out, and
 * only then are names. A list that is not whole says how to search.
 */
void box_catalogue_append_brief(GString *text, const GPtrArray *skills, size_t room);

/* {skills: [{name, description}], total, truncated} for those that have any of the query's words, the best first. */
json_t *box_catalogue_search(const GPtrArray *skills, const char *query);
