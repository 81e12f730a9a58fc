/* Finding LangBot's messages in what a transport delivers, and cutting ours to fit. Nothing here reads or writes. */
#pragma once

#include "common/base/error.h"
#include "common/base/json-skim.h"

enum {
	MAX_MESSAGE = 16 * 1024 * 1024,
	/* Parsed, a value takes some hundred bytes however short its text, so the size of a message is no bound. */
	MAX_VALUES = 100000,
};

/* Start with zeros, but for `message` and `user`. */
struct framing {
	void (*message)(void *user, const char *bytes, size_t length);
	void *user;

	GString *line, *joined;
	size_t promised, lines;          /* of the chunked message in `joined` */
	struct box_json_scanner scanner; /* of the split message in `joined` */
};

void framing_clear(struct framing *framing);

/* Any bytes from stdin, or one WebSocket message from a client older than 4.10.7. An error ends the connection. */
bool framing_feed_stdio(struct framing *framing, const char *bytes, size_t length, GError **error);
bool framing_feed_split(struct framing *framing, const char *bytes, size_t length, GError **error);

/* Appends the lines that carry one message, which is valid UTF-8 and ends with a NUL. */
void framing_append_stdio(GString *lines, const char *text, size_t length);

/* How much of such a message goes in a piece of at most `limit` bytes. */
size_t framing_piece(const char *text, size_t length, size_t limit);
