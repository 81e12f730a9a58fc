/* Finds the toolchains that the caller's shell would use in a project. */
#pragma once

#include "common/spec/spec.h"

/* Returns a plan (common/toolchains/plan.h), which is empty if the spec is to have no toolchains. */
json_t *box_project_toolchains(const struct box_spec *spec);
