/*
 * A request to a hosted server, with the questions that the server asks on the way. In the legacy era a question is a
 * request of the server's, while the call waits. In the modern era it is an "input_required" result, and the client
 * sends its request again with the answers. Either kind of server can ask either kind of client.
 */
#pragma once

#include "box-mcp/client/hosted.h"
#include "box-mcp/serve/request.h"

struct dialogue;

/* As hosted_request. For a modern client, the result may be "input_required". */
struct dialogue *dialogue_start(struct request *request, const char *server, json_t *params,
				const struct hosted_handlers *handlers, void *user, GError **error);
void dialogue_cancel(struct dialogue *dialogue);

/* Whether the request brings answers for a call that is already running. */
bool dialogue_resumes(const struct request *request);

/* A legacy client's response. One that answers no question of that client's is dropped. */
void dialogue_take_response(const struct peer *sender, const json_t *response);
