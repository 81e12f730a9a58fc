/* Blocking HTTP requests with back-off. Redirects are not followed, since the headers hold secrets. */
#pragma once

#include "common/base/fetch.h"

enum {
	HTTP_PATIENCE_SEC = 60
};

typedef struct http_reply {
	struct box_fetch_reply last;
	bool doubtful;     /* an attempt failed in a way that leaves open whether it had its effect */
	bool at_most_once; /* set by the caller: a doubtful attempt is the last */
} HttpReply;

/*
 * Tries again after a lost connection, a 429 or a 5xx, unless Should-Retry says otherwise or the sink has had bytes.
 * Any status is a success. http_cancel_on does not apply to a request that has a time limit.
 */
bool http_send(struct box_fetch request, struct http_reply *reply, GError **error);

void http_reply_clear(struct http_reply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HttpReply, http_reply_clear)

/* The status, with the server's own words if it gave any. */
char *http_explain(const struct http_reply *reply);

/* Requests fail while this descriptor is readable. Call it only when no other thread makes one. */
void http_cancel_on(int fd);

/* Returns false as soon as requests are cancelled. */
bool http_pause(int milliseconds);
