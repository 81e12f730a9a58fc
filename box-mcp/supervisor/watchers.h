/* The clients that stay connected to hear what the server says unasked. */
#pragma once

#include "box-mcp/supervisor/clients.h"

/* Takes over a "watch" request, in place of that client's last. */
void watchers_take(struct client *client, json_t *request);
/* Asks the server for what they now want between them. */
void watchers_changed(void);
void watchers_server_started(void);

/* The params may be NULL. */
void watchers_tell(const char *method, json_t *params);
