/* Telling clients that a list has changed. Nothing is watched until one of them listens. */
#pragma once

#include "box-mcp/serve/request.h"

enum {
	TOOLS_CHANGED = 1,
	RESOURCES_CHANGED = 2,
	PROMPTS_CHANGED = 4,
};

/* subscriptions/listen, in the newer era. */
void changes_subscribe(struct request *request);

/* The older era, where a client hears of everything. */
void changes_listen(struct peer *peer);
void changes_forget(const struct peer *peer);

void changes_announce(unsigned lists);
