/* The server's end of a WebSocket, past the handshake. It is a part of http.c, whose header describes the functions. */
#pragma once

#include "common/serving/handlers.h"

#include <glib.h>
#include <stdbool.h>

struct box_websocket;

/* After `closed`, only box_websocket_free may follow. Messages can be queued before there is a socket. */
struct box_websocket *box_websocket_new(size_t max_message, const struct box_http_handlers *handlers, void *user);
void box_websocket_free(struct box_websocket *websocket);

/* The socket stays the caller's. `early` is what was read from it along with the handshake. */
void box_websocket_start(struct box_websocket *websocket, int fd, const char *early, size_t length);

void box_websocket_send(struct box_websocket *websocket, const char *bytes, size_t length);
size_t box_websocket_backlog(const struct box_websocket *websocket);
void box_websocket_pause(struct box_websocket *websocket, bool paused);
void box_websocket_end(struct box_websocket *websocket, bool now);
