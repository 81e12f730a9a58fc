/* The HTTP of one connection to a secret's host. Bytes go in and bytes come out: nothing here touches a socket. */
#pragma once

#include "box-exec/network/message.h"
#include "box-exec/network/secrets/frames.h"

#include <zlib.h>

enum {
	EXCHANGE_BACKLOG = 64 << 10 /* it takes no more bytes for a side while this many wait to be sent there */
};

typedef struct exchange {
	/* Set these, and leave the rest zero, before exchange_start. */
	const struct box_endpoint *endpoint;
	const GArray *secrets;
	const char *scheme;
	const char *for_proxy; /* as in struct secret_route */
	bool reveals;          /* whether the way to the server is fit for the values */
	const char *failure;   /* why there is no server, for the first request to hear */

	GString *to_client, *to_server;
	bool over; /* to_client is the last that is to be sent */

	struct message request, response;
	struct scrubber scrubber;
	enum framing framing; /* of the response as the client gets it */
	bool asked, answering, wants_frames, in_frames;
	z_stream *inflater;
	bool inflated; /* to the end of a compressed stream */
	struct frames frames;
} Exchange;

void exchange_start(struct exchange *exchange);
void exchange_clear(struct exchange *exchange);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Exchange, exchange_clear)

/* These return how many bytes they took. Offer the rest again once anything else has moved. */
size_t exchange_from_client(struct exchange *exchange, const char *bytes, size_t length);
size_t exchange_from_server(struct exchange *exchange, const char *bytes, size_t length);

void exchange_server_ended(struct exchange *exchange);
