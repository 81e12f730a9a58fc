/* Building a skill's shared environment. */
#pragma once

#include "common/options/flags.h"
#include "common/skills/skill.h"

/* Those of box_run_options that a setup or a check takes. */
extern const GOptionEntry setup_run_options[];

/*
 * Builds it in a sandbox that `flags` describe, unless it is up to date. `packages` may be NULL, and join those of
 * earlier setups unless `afresh`. Returns the status: "built", "up_to_date" or "not_needed".
 */
const char *setup_environment(const struct box_flags *flags, const char *tenant, const struct box_skill *skill,
			      char **packages, bool afresh, GError **error);

/*
 * For a skill that has been replaced: if it has an environment, runs `box skill setup` again as it was last run. Call
 * it without the store's lock.
 */
bool setup_again(const struct box_flags *flags, const char *tenant, const char *name, GError **error);
