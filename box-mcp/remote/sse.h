/* Reads a stream of server-sent events, which may come in any pieces. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The caller sets the first three fields, and the rest to zero. */
struct sse {
	void (*message)(void *user, GString *data);
	void *user;
	size_t limit; /* of an event */

	char *last_id; /* these two outlast a connection */
	guint64 retry_ms;

	GString *line, *data;
	char *id;
	bool after_return, other_type, begun;
};

/* Returns false once an event is over the limit. */
bool sse_add(struct sse *sse, const char *bytes, size_t length);

/* The connection has ended, and an unfinished event is lost with it. */
void sse_end(struct sse *sse);
