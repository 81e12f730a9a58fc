/* From a client's message to the action that serves it. */
#pragma once

#include "box-langbot/rpc/connection.h"

void dispatch_message(struct connection *connection, const char *bytes, size_t length);

/* Cancels the connection's calls, and frees it. */
void dispatch_close(struct connection *connection);
