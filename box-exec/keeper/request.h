/*
 * The way of a request to its operation. Those that bring a spec or a command may need the backend, so they take turns,
 * and the loop goes on while one waits for a provider's answer. The others are served at once.
 */
#pragma once

#include "box-exec/keeper/state.h"

bool request_has_launch(const json_t *request);

/* Serves client->request, now or in its turn. `launch` is given if request_has_launch said so, and is taken over. */
void request_serve(struct client *client, struct box_launch *launch);

/* Keeps a frame that the client has sent ahead. Returns false if it is malformed. */
bool request_hold_frame(struct request *request, const struct box_frame *frame, const char *payload);

/* For a client that has gone. */
void request_cancel(struct client *client);

/* The keeper is ending. Requests that it has not accepted go to the next one. */
void requests_refuse_begun(void);
