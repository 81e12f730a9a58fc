/* A legacy server's session, which is made anew when the server has forgotten it. */
#pragma once

#include "box-mcp/remote/exchange.h"

/* Whether the message changes what a session holds, so that later ones must not overtake it. */
bool session_is_changed_by(const struct exchange *exchange);

/* Keeps the message if a new session would need it too. */
void session_note(const struct exchange *exchange);

/* If the exchange failed because its session is gone, makes a new one and returns true. */
bool session_renew(const struct exchange *failed);

/* Returns when no new session is half made. */
void session_await(void);

/* Starts reading what the server sends unasked, unless that is under way. */
void session_listen(void);

void session_end(void);
