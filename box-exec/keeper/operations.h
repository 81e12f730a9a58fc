/* What a client can ask of a keeper. */
#pragma once

#include "box-exec/keeper/state.h"

/* The command that comes with a request, prepared for its start. */
struct new_command {
	struct box_launch launch;
	struct audit_entry *audit; /* the command takes it over */
};

struct operation {
	const char *name;
	bool (*serve)(struct client *client, struct new_command *new_command, GError **error);
	bool has_launch;
	bool in_every_protocol; /* so that a session from before an upgrade can be found and stopped */
};

/* NULL for one that this keeper does not know. */
const struct operation *operation_find(const json_t *request);
