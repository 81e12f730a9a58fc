/* Runs a model's command to its end, and makes the result of what it printed. */
#pragma once

#include "box-exec/cli/call-launch.h"

json_t *call_run(const struct box_spec *spec, const struct box_launch *launch, struct timeout timeout, GError **error);
