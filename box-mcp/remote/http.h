/* One HTTP request to the server's URL, with the user's headers, and the messages in its reply. */
#pragma once

#include "box-mcp/remote/sse.h"
#include "common/base/fetch.h"

struct http_request {
	const char *method, *body;
	GPtrArray *headers;
	struct sse *messages; /* its function also gets a reply that is plain JSON, unless the status is a failure */
	int cancel;           /* a descriptor that ends the request by becoming readable */
};

/* Reads box-mcp/remote/settings.h. Call it before starting a thread. */
bool http_start(GError **error);

/* Fails unless the status is a success. No message quotes a header, the URL's path or the reply. */
bool http_send(const struct http_request *request, struct box_fetch_reply *reply, GError **error);
