/* Serving HTTP and WebSocket from the default main loop. */
#pragma once

#include "common/base/error.h"
#include "common/serving/handlers.h"

struct box_http_server;

/* One request, which may become a WebSocket. It is valid until `closed` has returned. */
struct box_http;

/*
 * `route` is called once the headers are in, and must call box_http_respond or box_http_accept. A longer body or
 * message than `max_message` is refused, and so is whatever a web page asks, before it reaches `route`.
 */
struct box_http_server *box_http_listen(const char *host, int port, size_t max_message,
					void (*route)(struct box_http *http), GError **error);
int box_http_port(const struct box_http_server *server); /* for when 0 was asked for */
void box_http_stop(struct box_http_server *server);

/* These are for `route`. A header's name is in lower case; a missing one gives NULL. */
const char *box_http_method(const struct box_http *http);
const char *box_http_path(const struct box_http *http);
char *box_http_header(const struct box_http *http, const char *name);
bool box_http_wants_websocket(const struct box_http *http);
int box_http_socket(const struct box_http *http);

/*
 * Completes a WebSocket's handshake, agreeing to the subprotocol "mcp" if it is offered. Of another request it reads
 * the body, and leaves the answer for later.
 */
void box_http_accept(struct box_http *http, const struct box_http_handlers *handlers, void *user);

/* The whole answer. `headers` is NULL or holds names and values in turn, ended by NULL. */
void box_http_respond(struct box_http *http, int status, const char *const *headers, const char *body);
void box_http_respond_text(struct box_http *http, int status, const char *text);
/* Or the start of one that box_http_send continues. */
void box_http_begin(struct box_http *http, int status, const char *const *headers);

/* Queues one text message, or part of an answer. */
void box_http_send(struct box_http *http, const char *bytes, size_t length);
size_t box_http_backlog(const struct box_http *http);
/* Stops reading from a WebSocket's peer. Messages that were already read still arrive. */
void box_http_pause(struct box_http *http, bool paused);
/* Closes once the backlog is written; with `now`, at once. */
void box_http_end(struct box_http *http, bool now);
