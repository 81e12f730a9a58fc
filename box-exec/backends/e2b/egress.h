/* --allow-host as E2B's own egress rules. */
#pragma once

#include "common/spec/spec.h"

/* Adds them to the request that creates a sandbox. It fails for a rule that they would widen. */
bool egress_add_rules(const struct box_spec *spec, json_t *request, GError **error);
