/* The connections from the sandbox, each with a thread. Past their limit, a new one ends the one that is most idle. */
#pragma once

#include <stdbool.h>

/* Call it before the proxy is confined. */
void clients_begin(void);

/* Takes one connection, if one is waiting. */
void clients_accept(int listener);

/* The same, from the keeper: see box-exec/network/listeners.h. */
void clients_receive(int keeper);

/* Whether a client has sent bytes that are not passed on yet. */
bool clients_have_unsent(void);
