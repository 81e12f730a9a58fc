/* The sessions that this server has started. Each is a keeper; the record here goes when that has gone. */
#pragma once

#include "box-langbot/sessions/session-spec.h"
#include "common/client/job.h"

struct session {
	char *tenant, *id;
	json_int_t generation;
	json_t *fixed_fields; /* see struct session_spec */
	json_t *keeper;       /* its own description; NULL until it has started */
	bool stopping;        /* it is stopping, or will as soon as it has started */
	struct box_job *job;  /* that starts it, then watches it, then stops it */
	guint retry;          /* a timer, in place of a job that could not be started */
	GQueue waiting;       /* calls, until it has started or gone */
	guint commands;       /* running for box_exec */
	gint64 last_used_at;
	/* May be NULL. Lets go of what lives in the session, when that begins to stop and when it has gone. */
	void (*ending)(const struct session *session);
};

/* Of struct session, the oldest first. */
const GList *sessions_all(void);
guint sessions_count(const char *tenant);

/* One that has started and is not stopping, or else NULL. */
struct session *session_find_running(const char *tenant, const char *id);
bool session_is_running(const struct session *session);

/*
 * These return the running session that a call names. Otherwise the call is out of the caller's hands: it has failed,
 * or will be passed to `retry`. session_provide reads the call into `wanted`, and starts the session if need be.
 */
struct session *session_require(struct call *call, void (*retry)(struct call *call));
struct session *session_provide(struct call *call, struct session_spec *wanted, void (*retry)(struct call *call));

/* Sends a request to the session's keeper. It takes over `fields`, which may be NULL. */
struct box_job *session_ask(const struct session *session, const char *op, json_t *fields,
			    const struct box_launch *launch, const struct box_job_handlers *handlers, void *user,
			    GError **error);

/* The record may be freed before this returns. */
void session_stop(struct session *session);
/* Records a generation, unless it is stale, and ends the calls and sessions of those before it. */
bool sessions_fence(const char *tenant, json_int_t generation, GError **error);
/* Stops those of a tenant's generations before this one. NULL and 1: those without a tenant. */
void sessions_retire(const char *tenant, json_int_t generation);
void sessions_stop_of(const char *tenant);
void sessions_stop_all(void);
/* If a session is stopping, returns true and passes the call to `retry` when it has gone. NULL: any tenant's. */
bool sessions_await_stopped(const char *tenant, struct call *call, void (*retry)(struct call *call));

/* As LangBot knows a Session. */
json_t *session_describe(const struct session *session);
