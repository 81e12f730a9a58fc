/* Passes a client's request to a hosted server, and the server's progress and answer back. */
#pragma once

#include "box-mcp/serve/request.h"

/* Ends the request, now or later. It takes over `params`, which name things as the server does. */
void forward_request(struct request *request, const char *server, json_t *params);

/* Ends the request with box's own error: for a tool call, as a result that the model reads. */
void forward_fail(struct request *request, const GError *error);

/* The params of a completion/complete, with this as the `key` of its "ref". */
json_t *forward_completion_params(const struct request *request, const char *key, const char *own);
json_t *forward_no_completions(void);
