/* Reading what a command or a server sends. Bytes go in and values come out: nothing here touches a socket. */
#pragma once

#include "common/settings/hosts.h"

#include <http_parser.h>

enum {
	LONGEST_HEAD = 64 << 10,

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

/* An HTTP request or response. What is passed on is written anew from these, so the next parser reads it alike. */
typedef struct message {
	http_parser parser;
	GString *target;  /* a request's URL, or a response's reason */
	GString *headers; /* whole lines, without those that concern one connection alone */
	GString *body;    /* what has been read and not yet taken, framed as the headers say */
	bool head_ended, ended;
	const char *fault; /* why it is malformed */

	/* Of a request whose head is complete. */
	struct box_endpoint endpoint;
	char *authority, *path;

	GString *name, *value;
	bool in_value, chunked;
	size_t head_length;
} Message;

void message_init(struct message *message, enum http_parser_type type);
void message_clear(struct message *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Message, message_clear)

/* Takes the next bytes, as far as the end of the head, and sets *used. */
enum progress message_read_head(struct message *message, const char *bytes, size_t length, size_t *used);

/* Takes the bytes that follow a request's head. Any beyond the end of the request are dropped. */
enum progress message_read_body(struct message *message, const char *bytes, size_t length);

/* These take all the bytes so far, and set *used once those are complete. */
enum progress socks_read_greeting(const guint8 *bytes, size_t length, size_t *used, bool *needs_no_password);
enum progress socks_read_request(const guint8 *bytes, size_t length, size_t *used, struct box_endpoint *endpoint);
