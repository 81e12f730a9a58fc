/* One of LangBot's requests, from its arrival to its answer. Actions never block: they answer from the main loop. */
#pragma once

#include "common/base/error.h"

struct connection;

struct call {
	struct connection *connection;
	const struct action *action;
	json_int_t seq_id;
	json_t *data; /* an object */

	/* From a context that passed the fence. NULL and 0 for a client older than tenants, or a host action. */
	char *tenant;
	json_int_t generation;

	/*
	 * An action that answers later sets these. `cancel` is called in place of an answer when the client has gone,
	 * has cancelled, or has been fenced off; the call is freed after it.
	 */
	void (*cancel)(void *state);
	void *state;
};

/* `weight` is about the memory that the request takes. */
struct call *call_new(struct connection *connection, const json_t *request, size_t weight);

/* Of any connection. Returns whether there was one that matches. */
bool calls_cancel(bool (*matches)(const struct call *call, const void *what), const void *what);

/* The other open calls of this one's tenant, and their weight. */
size_t calls_count_siblings(const struct call *call, size_t *weight);

/* Answers a request that could not be made a call. */
void call_send_failure(struct connection *connection, json_int_t seq_id, const char *error_class, const char *text);

/* Each answers and frees the call. call_reply takes over `data`. The error's code picks the class that LangBot sees. */
void call_reply(struct call *call, json_t *data);
void call_fail(struct call *call, const GError *error);
void call_fail_with(struct call *call, const char *error_class, const GError *error);
void call_fail_as(struct call *call, const char *error_class, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Whether the client has shown the control token, or is the parent on stdio. If not, it may be any local user. */
bool call_is_authenticated(const struct call *call);

/* The files that the call's connection is receiving. */
GHashTable *call_transfers(const struct call *call);

/* A table of these ends with a row of zeros. */
struct action {
	const char *name;
	void (*serve)(struct call *call);
	bool host; /* it needs no context */
};
