/* What toolchains need besides their programs: the choice of versions, and the dependencies that they have fetched. */
#pragma once

#include "common/spec/spec.h"

/* Adds to a plan (common/toolchains/plan.h) that has its toolchains. The files of the caller's home go in `home`. */
void box_plan_versions(json_t *plan, const struct box_spec *spec, const char *home);

/* Returns a plan for a sandbox that lacks the whole network. One that has it could send private packages anywhere. */
json_t *box_plan_dependencies(const struct box_spec *spec);
