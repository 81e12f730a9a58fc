/* Whether a skill can run in a sandbox. */
#pragma once

#include "common/skills/skill.h"
#include "common/spec/spec.h"

/*
 * What the skill would lack in a sandbox like the one given, with the variables `env`, as [{kind, name}]. That is asked
 * of a sandbox of its own, with no network and a read-only workspace, unless the skill needs nothing.
 */
json_t *check_find_missing(const struct box_spec *like, const struct box_skill *skill, char **env, double timeout_sec,
			   GError **error);

/* The same in words, on one line: "the program jq, the Python module yaml". */
char *check_describe(const json_t *missing);
