/* Published ports. The keeper listens on the host, and only carries bytes: see box-exec/channels.h. */
#pragma once

#include "box-exec/keeper/state.h"

/* Publishes all of the rules that are not met yet, or none. `client`, which may be NULL, is told the new addresses. */
bool ports_publish(char *const *rules, struct client *client, GError **error);

/* [{port, host_address, host_port}] */
json_t *ports_describe(void);

/* One of box-init's frames for a connection. Returns false if it is malformed. */
bool ports_take_frame(const struct box_frame *frame, const char *payload);

/* box-init has taken all that was queued for it. */
void ports_resume(void);

/* Lets the last answers of a single command reach their clients, and closes everything. */
void ports_stop(void);
