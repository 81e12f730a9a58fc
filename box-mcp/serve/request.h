/* A client's requests while they are in progress, and the way back for their answers. */
#pragma once

#include "box-mcp/rpc/rpc.h"
#include "common/base/error.h"

enum {
	MAX_REQUESTS = 256,    /* in progress, over all clients */
	MAX_BACKLOG = 8 << 20, /* unread by a client; past it, notifications are dropped and requests wait */
};

/* One client on stdio; one POST over HTTP. It must last until each message from it has been `answered`. */
struct peer {
	void (*notify)(struct peer *peer, const json_t *notification);
	/* Called once for each message. The answer is NULL if none is due. */
	void (*answered)(struct peer *peer, const json_t *answer);
	char *session;      /* peers with equal ones, NULL too, can cancel each other's requests */
	unsigned abilities; /* that a legacy client has declared; see abilities.h */
};

struct batch;

struct request {
	struct peer *peer;
	struct batch *batch;
	json_t *id, *params; /* params is always an object */
	json_t *method;
	json_t *checkpoint; /* the id of the one before a hosted server's call; may be NULL */
	gint64 started;
	guint progress_timer;
	bool modern, cacheable, endless;
	bool forwarded; /* to a hosted server, whose supervisor logs it */
	/* Whoever answers later sets these, to hear of a cancellation. The request is freed after that. */
	void (*cancel)(struct request *request);
	void *work;
};

/* Gathers the answers to `count` messages, and gives them to the peer as one. */
struct batch *batch_new(size_t count);

/* Delivers the answer to one message, or NULL, and releases it. The batch may be NULL. */
void peer_answer(struct peer *peer, struct batch *batch, json_t *answer);
void peer_notify(struct peer *peer, const char *method, json_t *params);

/* A whole error response. The id may be NULL. */
json_t *error_response(json_t *id, enum rpc_code code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* NULL when there are too many already. */
struct request *request_new(struct peer *peer, struct batch *batch, const json_t *message, bool modern);

/* Until the request ends, tells a client that asked for progress how long it has run, so that it goes on waiting. */
void request_report_progress(struct request *request);

/* Each of these ends the request, and releases the JSON that it is given. */
void request_succeed(struct request *request, json_t *result);
void request_respond(struct request *request, json_t *response);
#define request_fail(request, ...) request_respond(request, error_response((request)->id, __VA_ARGS__))

/* As the result of a tool, so that the model reads it. The fields are those that `box call` prints. */
void request_finish_tool(struct request *request, json_t *fields);
void request_refuse_tool(struct request *request, const char *name, const char *reason);

void requests_cancel_id(const struct peer *sender, const json_t *id);
/* With a NULL peer, everyone's. */
void requests_cancel_all(const struct peer *peer);

/* Whether any request is in progress that will end by itself. */
bool requests_pending(void);
