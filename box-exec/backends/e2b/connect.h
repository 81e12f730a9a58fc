/* The streams of the Connect protocol, in JSON: each message is a flag byte, a big-endian length and the text. */
#pragma once

#include "common/base/error.h"

enum {
	CONNECT_LONGEST_MESSAGE = 4 << 20
};

/* Start with zeros but for `take` and `user`. */
typedef struct connect_stream {
	bool (*take)(void *user, const json_t *message, GError **error);
	void *user;
	GByteArray *partial;
	bool ended; /* the closing message has come, and held no error */
} ConnectStream;

/* Takes bytes split anywhere. Fails on a malformed stream, on an error in its closing message, or if `take` does. */
bool connect_feed(struct connect_stream *stream, const void *bytes, size_t length, GError **error);

void connect_clear(struct connect_stream *stream);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ConnectStream, connect_clear)

/* One message, as the body of a request that opens a stream. */
GString *connect_wrap(const json_t *message);
