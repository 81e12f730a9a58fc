/* Finds the toolchains that the caller's shell would use in a project. */
#pragma once

#include "common/spec/spec.h"

/* Returns a plan (common/toolchains/plan.h), which keeps the "program" of the spec's own. */
json_t *box_project_toolchains(const struct box_spec *spec);
