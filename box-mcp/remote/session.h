/* A legacy server's session, which is made anew when the server has forgotten it. */
#pragma once

#include "box-mcp/remote/exchange.h"

/* Keeps the message if a new session would need it too. */
void session_note(const struct exchange *exchange);

/* If the exchange failed because its session is gone, makes a new one and returns true. */
bool session_renew(const struct exchange *failed);

/* Starts reading what the server sends unasked, unless that is under way. */
void session_listen(void);

void session_end(void);
