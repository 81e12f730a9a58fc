/* What a model is told to do about a command's outcome. */
#pragma once

#include "box-exec/cli/call-launch.h"

/* Sets the result's "hint" from the keeper's reply, if there is anything to say. */
void call_add_hint(json_t *result, const json_t *reply, const struct box_spec *spec, const struct box_launch *launch,
		   struct timeout timeout);
/* The same for a process in the background. The outcome is its result, or null while it runs. */
void call_add_process_hint(json_t *result, const json_t *outcome, const struct box_spec *spec);
