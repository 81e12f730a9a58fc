/* One HTTP request, with no redirect followed and no second try. */
#pragma once

#include "common/base/error.h"

struct answer {
	long status;
	bool passing;                         /* after an error: another try might succeed */
	gint64 retry_after, remaining, reset; /* Retry-After and X-RateLimit-*, or -1 */
};

/* All but the URL may be NULL. */
struct request {
	const char *url, *token;
	const char *const *headers;
	const char *body; /* makes it a POST */
};

/* Puts the answer's body in `file`, in place of what it held, if the status is 200. */
bool request_send(const struct request *request, int file, struct answer *answer, char **redirect, GError **error);
