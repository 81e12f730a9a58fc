/*
 * One connection from the sandbox. The socket does not block, and stays the caller's. To end a connection early, the
 * caller resets the socket and interrupts the thread with a signal, so a wait that is interrupted must not be resumed.
 */
#pragma once

#include "common/settings/hosts.h"

/* From a client of the proxy: a CONNECT or SOCKS5 tunnel, or a single HTTP request. */
void connection_serve(int client);

/* From a program that knows of no proxy, and has connected to `endpoint`. */
void connection_serve_caught(int client, const struct box_endpoint *endpoint);

/* Whether some tunnel has taken bytes from its client that its server's socket does not have yet. */
bool connections_hold_bytes(void);
