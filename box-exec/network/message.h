/* Reading what a command or a server sends. Bytes go in and values come out: nothing here touches a socket. */
#pragma once

#include "box-exec/network/parser.h"
#include "common/settings/hosts.h"

enum {
	LONGEST_HEAD = 64 << 10,
	MOST_HEADERS = 512,

	SOCKS_VERSION = 5,
	SOCKS_NO_AUTHENTICATION = 0,
	SOCKS_CONNECT = 1,
	SOCKS_IPV4 = 1,
	SOCKS_NAME = 3,
	SOCKS_IPV6 = 4,
};

enum progress {
	NEEDS_MORE,
	COMPLETE,
	MALFORMED,
};

struct header {
	GString *name, *value;
};

enum framing {
	NO_BODY,
	BY_LENGTH,
	IN_CHUNKS,
	UNTIL_CLOSE,
};

/* An HTTP request or response. What is passed on is written anew from these, so the next parser reads it alike. */
typedef struct message {
	llhttp_t parser;
	bool answers_head; /* set by the caller: a response to HEAD has no body, whatever its headers say */
	GString *target;   /* a request's URL, or a response's reason */
	GArray *headers;   /* of struct header */
	GString *body;     /* what has been read and not yet taken, without its framing */
	enum framing framing;
	bool head_ended, ended, keeps_alive;
	const char *fault; /* why it is malformed */

	/* Set by message_locate. The path is never NULL then. */
	struct box_endpoint endpoint;
	char *authority, *path;

	bool in_name, after_return;
	size_t head_length;
} Message;

void message_init(struct message *message, llhttp_type_t type);
void message_clear(struct message *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Message, message_clear)

/* These take the next bytes, as far as the end of the head or of the body, and set *used. */
enum progress message_read_head(struct message *message, const char *bytes, size_t length, size_t *used);
enum progress message_read_body(struct message *message, const char *bytes, size_t length, size_t *used);

/*
 * Finds where a request is to go, or sets its fault. A proxy gives NULL, and takes CONNECT or a whole http:// URL.
 * A server gives its scheme, and takes a URL of that scheme, or a path and a Host header.
 */
bool message_locate(struct message *request, const char *scheme);

/* The value of the only header of that name; NULL if there is none, and "," if there are several. */
const char *message_header(const struct message *message, const char *name);

/* The headers as lines, but for Host, those that concern one connection alone, and any in `without`. */
char *message_header_lines(const struct message *message, const char *const *without);

/* Moves `data` to the end of `out`, as a chunk if that is the framing. */
void message_frame(GString *out, GString *data, enum framing framing, bool is_last);

/* These take all the bytes so far, and set *used once those are complete. */
enum progress socks_read_greeting(const guint8 *bytes, size_t length, size_t *used, bool *needs_no_password);
enum progress socks_read_request(const guint8 *bytes, size_t length, size_t *used, struct box_endpoint *endpoint);
