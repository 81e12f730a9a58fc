/* One message to the server, and all that comes back for it, which goes to stdout. Any thread may run one. */
#pragma once

#include "box-mcp/remote/http.h"

typedef struct exchange {
	json_t *message; /* NULL for the stream that a legacy server writes to unasked */
	bool quiet;      /* the request is this program's own, so its answer is kept and not written */
	json_t *answer;
	bool answered;
	char *session; /* the legacy session that it was last sent in, or NULL */
	struct box_fetch_reply reply;
	struct sse stream;
	int timer; /* ends it */
} Exchange;

/* Borrows the message. */
struct exchange *exchange_new(json_t *message);
void exchange_free(struct exchange *exchange);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Exchange, exchange_free)

bool exchange_is(const struct exchange *exchange, const char *method);
bool exchange_is_modern(const struct exchange *exchange);

/* POST sends the message. GET opens its stream, after the last event that was read. */
bool exchange_send(struct exchange *exchange, const char *method, GError **error);

void exchange_end_in(struct exchange *exchange, guint ms);

/* Returns false, at once, if the exchange has been ended. */
bool exchange_wait(const struct exchange *exchange, guint64 ms);

/* Ends the request with this id, if it is under way. Returns whether the server must also be told. */
bool exchange_cancel(const json_t *id);

/* The present legacy session's id, or NULL. The caller frees it. */
char *exchange_session(void);

/* Writes a message to stdout, and releases it. */
void exchange_write(json_t *message);
