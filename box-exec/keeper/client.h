/* A client's one reply, and what it holds until then. */
#pragma once

#include "box-exec/keeper/state.h"

/* Sends the reply, which it takes over, or the error. The client stays until it closes the connection. */
void client_reply(struct client *client, json_t *reply);
void client_fail(struct client *client, const GError *error);
/* Answers the client if the end of the sandbox concerns it. */
void client_say_goodbye(struct client *client);
/* Lets go of its command, which is killed unless it has a name, and of whatever it waits for. */
void client_release(struct client *client);

/* A frame that follows its request. Returns false if that is malformed. */
bool client_take_frame(struct client *client, const struct box_frame *frame, const char *payload);
