/* What a server hears of one request or WebSocket. */
#pragma once

#include <stddef.h>

/* None is called from within a function of http.h, but for `closed` from box_http_stop. All may be NULL. */
struct box_http_handlers {
	/* A request's whole body, or each whole text message of a WebSocket. A binary message ends the connection. */
	void (*message)(void *user, const char *bytes, size_t length);
	/* All that was sent has been written. */
	void (*drained)(void *user);
	/* The peer has gone, or box_http_end has taken effect. */
	void (*closed)(void *user);
};
