/* What a model is told: the tools that are on offer, with the facts of the sandbox in which they will run. */
#pragma once

#include "common/options/flags.h"
#include "common/spec/spec.h"

enum {
	BOX_DESCRIPTION_ROOM = 2048 /* bytes; some clients cut a tool's description there */
};

/* The most seconds that a model's command may run. `flag` is the value of --timeout, if that was `given`. */
double box_tool_longest_timeout(const struct box_spec *spec, double flag, bool given);

/*
 * As box_tool_schemas, without those that box_tool_withheld names a reason for. The list of skills takes what is left
 * of `room` bytes in the description of activate.
 */
json_t *box_tool_describe(const struct box_flags *flags, const struct box_spec *spec, char *const *named, size_t room,
			  GError **error);
