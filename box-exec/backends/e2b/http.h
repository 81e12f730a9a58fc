/* Blocking HTTP requests with back-off. Any thread may make them, and each keeps its own connections. */
#pragma once

#include "common/base/error.h"

typedef bool http_sink(void *user, const void *bytes, size_t length, GError **error);

struct http_request {
	const char *method, *url;
	const char *const *headers;
	const char *content_type;
	const GString *body;
	const char *file; /* a path, whose content is sent as a form's one field */
	http_sink *sink;  /* takes the body of a 200; once it has had bytes, the request is not made again */
	void *user;
	bool brief; /* it has a time limit, and in return http_cancel_on does not apply */
};

typedef struct http_reply {
	long status;
	GString *body;
	bool doubtful; /* an attempt failed in a way that leaves open whether it had its effect */
} HttpReply;

/* Tries again after a lost connection, a 429 or a 5xx, unless Should-Retry says otherwise. Any status is a success. */
bool http_send(const struct http_request *request, struct http_reply *reply, GError **error);

void http_reply_clear(struct http_reply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HttpReply, http_reply_clear)

/* The status, with the server's own words if it gave any. */
char *http_explain(const struct http_reply *reply);

/* Requests fail while this descriptor is readable. Call it only when no other thread makes one. */
void http_cancel_on(int fd);

/* Returns false as soon as requests are cancelled. */
bool http_pause(int milliseconds);

/* Closes this thread's connections. Other threads than the first do so as they end. */
void http_disconnect(void);
