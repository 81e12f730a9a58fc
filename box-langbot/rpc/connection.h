/* One client, whatever transport carries its messages. */
#pragma once

#include "common/base/error.h"

/* None may free the connection, or give it a message, before returning. */
struct transport {
	void (*send)(void *user, const char *text, size_t length);
	size_t (*backlog)(void *user);
	void (*pause)(void *user, bool paused);
	/* The connection will take and send nothing more, and is to be freed. */
	void (*drop)(void *user, const GError *why);
};

struct connection {
	const struct transport *transport;
	void *user;
	GHashTable *transfers;
	size_t calls, weight;
	size_t spare_backlog; /* bytes that it may leave unread beyond the usual */
	bool authenticated, dropped;
};

struct connection *connection_new(const struct transport *transport, void *user, bool authenticated);
/* It must have no calls left; see dispatch_close. */
void connection_free(struct connection *connection);

/* Does nothing if the connection is NULL or dropped. */
void connection_send(struct connection *connection, const char *text);
/* The transport's backlog has been written. */
void connection_drained(struct connection *connection);
/* Drops it, for a fault that the transport has found. */
void connection_drop(struct connection *connection, const GError *why);
