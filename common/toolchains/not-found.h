/* Why a command did not find a program that the caller's shell would have. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

enum {
	BOX_EXIT_NOT_FOUND = 127
};

/* From a keeper's reply, names such a program, the reason and the flag that shows it; or returns NULL. */
char *box_explain_not_found(const json_t *reply, const struct box_launch *launch);
