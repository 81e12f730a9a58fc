/* A call that is answered from one request to a session's keeper. Cancelling the call abandons the request. */
#pragma once

#include "box-langbot/sessions/session.h"
#include "common/base/capture.h"

struct keeper_request {
	struct call *call;
	struct box_capture output[2]; /* stdout and stderr */

	/* The rest is private. */
	const struct keeper_request_kind *kind;
	struct box_job *job;
	char *tenant, *session_id, *sandbox_id;
};

struct keeper_request_kind {
	const char *op;
	/* Answers the call. `session` is NULL if it has gone since the keeper replied. */
	void (*answer)(struct keeper_request *request, struct session *session, json_t *reply);
	/* Serves the call afresh, if the session turns out to have ended before it took the request. */
	void (*retry)(struct call *call);
	/* Answers the call after any other failure. NULL stands for call_fail. */
	void (*fail)(struct call *call, const GError *error);
};

/* Takes over `fields`, which may be NULL. A command's stdin is empty. */
void keeper_request_start(const struct keeper_request_kind *kind, struct call *call, struct session *session,
			  json_t *fields, const struct box_launch *launch);
