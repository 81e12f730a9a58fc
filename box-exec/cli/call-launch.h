/* The command that a model's arguments ask for, and how long it may run. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

struct timeout {
	double seconds, most;
	bool lowered; /* from what the model asked for */
	bool binding; /* the operator gave --timeout, which holds in the background too */
};

/* A session that was joined by name keeps its own profile. */
struct timeout call_choose_timeout(const struct box_spec *spec, const json_t *arguments, double flag,
				   const char *timeout_flag);
/* The launch holds what the operator's flags say. */
bool call_take_arguments(const struct box_spec *spec, struct box_launch *launch, const json_t *arguments,
			 GError **error);
