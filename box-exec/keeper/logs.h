/* What a named process has printed on both streams, and the clients that read it. A reader never holds it back. */
#pragma once

#include "box-exec/keeper/ring.h"
#include "box-exec/keeper/state.h"

struct logs {
	struct ring ring;
	guint64 first_new; /* where the last request for what is new left off */
	json_t *result;    /* the process's, once it has finished */
};

#define LOGS_INIT \
	{ \
		.ring.capacity = 1 << 20 \
	}

void logs_add(struct logs *logs, const char *bytes, size_t length);
/* Takes over the result. Every reader gets the rest and its reply, so the logs may then be cleared. */
void logs_finish(struct logs *logs, json_t *result);
void logs_clear(struct logs *logs);

/* Serves the client's request, which docs/architecture.md describes. */
bool logs_serve(struct logs *logs, struct client *client, GError **error);
/* Sends a reader what it can take, and its reply if that is due. */
void logs_advance(struct client *client);
