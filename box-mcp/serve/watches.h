/* Hearing what hosted servers say unasked, over one connection to each one's supervisor. It never starts a server. */
#pragma once

#include "box-mcp/client/hosted.h"

/* A client listens: from now on, servers are watched. */
void watches_start(void);
/* hosted_request(), with a watch that hears what the request sets off. */
struct hosted_call *watches_request(const char *server, const char *method, json_t *params,
				    const struct hosted_handlers *handlers, void *user, GError **error);
/* What the listeners want has changed. */
void watches_update(void);
void watches_stop(void);
