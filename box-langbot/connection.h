/* One client's requests and their answers, whatever carries them. */
#pragma once

#include "common/base/error.h"

struct connection;

/* None may free the connection, or give it a message, before returning. */
struct transport {
	void (*send)(void *user, const char *text, size_t length);
	size_t (*backlog)(void *user);
	void (*pause)(void *user, bool paused);
	/* The connection will take and send nothing more, and is to be freed. */
	void (*drop)(void *user, const GError *why);
};

struct connection *connection_new(const struct transport *transport, void *user, bool authenticated);
/* Cancels its calls. */
void connection_free(struct connection *connection);

void connection_receive(struct connection *connection, const char *bytes, size_t length);
/* The transport's backlog has been written. */
void connection_drained(struct connection *connection);
/* Drops it, for a fault that the transport has found. */
void connection_drop(struct connection *connection, const GError *why);
