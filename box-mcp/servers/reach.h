/* What of the network a server will find in its sandbox. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

/* Whether its network reaches nothing that the bound's does not. */
bool reach_is_within(const struct box_spec *spec, const struct box_spec *bound);

/* Names a port of this machine's localhost that an argument or a variable has and that is out of reach; or NULL. */
char *reach_explain_localhost(const struct box_spec *spec, const struct box_launch *launch);
