#include "box-exec/network/message.h"

#include <arpa/inet.h>

void message_init(struct message *message, enum http_parser_type type)
{
	*message = (struct message){
		.target = g_string_new(NULL),
		.headers = g_string_new(NULL),
		.body = g_string_new(NULL),
		.name = g_string_new(NULL),
		.value = g_string_new(NULL),
	};
	http_parser_init(&message->parser, type);
	message->parser.data = message;
}

void message_clear(struct message *message)
{
	GString *strings[] = { message->target, message->headers, message->body, message->name, message->value };

	for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
		g_string_free(strings[i], TRUE);
	g_free(message->authority);
	g_free(message->path);
}

/* Host is written anew from the URL, so that a request cannot name one host to box and another to the server. */
static bool is_passed_on(const char *name)
{
	static const char *const dropped[] = { "connection", "proxy-connection", "keep-alive", "proxy-authorization",
					       "te",         "upgrade",          "host" };

	for (size_t i = 0; i < G_N_ELEMENTS(dropped); i++)
		if (g_ascii_strcasecmp(name, dropped[i]) == 0)
			return false;
	return true;
}

static int end_header(struct message *message)
{
	if (strchr(message->name->str, ' '))
		return -1;
	if (message->in_value && is_passed_on(message->name->str))
		g_string_append_printf(message->headers, "%s: %s\r\n", message->name->str, message->value->str);
	g_string_truncate(message->name, 0);
	g_string_truncate(message->value, 0);
	message->in_value = false;
	return 0;
}

static int on_target(http_parser *parser, const char *bytes, size_t length)
{
	g_string_append_len(((struct message *)parser->data)->target, bytes, (gssize)length);
	return 0;
}

/* Trailers come this way too, and are dropped. */
static int on_name(http_parser *parser, const char *bytes, size_t length)
{
	struct message *message = parser->data;

	if (message->head_ended)
		return 0;
	if (message->in_value && end_header(message) < 0)
		return -1;
	g_string_append_len(message->name, bytes, (gssize)length);
	return 0;
}

static int on_value(http_parser *parser, const char *bytes, size_t length)
{
	struct message *message = parser->data;

	if (message->head_ended)
		return 0;
	message->in_value = true;
	g_string_append_len(message->value, bytes, (gssize)length);
	return memchr(bytes, '\0', length) ? -1 : 0;
}

static int on_head_end(http_parser *parser)
{
	struct message *message = parser->data;

	if (end_header(message) < 0)
		return -1;
	message->head_ended = true;
	message->chunked = parser->flags & F_CHUNKED;
	http_parser_pause(parser, 1);
	return 0;
}

static int on_body(http_parser *parser, const char *bytes, size_t length)
{
	struct message *message = parser->data;

	if (message->chunked && length > 0)
		g_string_append_printf(message->body, "%zx\r\n", length);
	g_string_append_len(message->body, bytes, (gssize)length);
	if (message->chunked && length > 0)
		g_string_append(message->body, "\r\n");
	return 0;
}

static int on_end(http_parser *parser)
{
	struct message *message = parser->data;

	if (message->chunked)
		g_string_append(message->body, "0\r\n\r\n");
	message->ended = true;
	http_parser_pause(parser, 1);
	return 0;
}

static const http_parser_settings callbacks = {
	.on_url = on_target,
	.on_status = on_target,
	.on_header_field = on_name,
	.on_header_value = on_value,
	.on_headers_complete = on_head_end,
	.on_body = on_body,
	.on_message_complete = on_end,
};

static enum progress reject(struct message *message, const char *fault)
{
	message->fault = fault;
	return MALFORMED;
}

enum progress message_read_body(struct message *message, const char *bytes, size_t length)
{
	if (!message->ended && length > 0)
		http_parser_execute(&message->parser, &callbacks, bytes, length);
	if (message->ended)
		return COMPLETE;
	return message->parser.http_errno ? reject(message, http_errno_description(message->parser.http_errno))
					  : NEEDS_MORE;
}

static enum progress read_target(struct message *message)
{
	const char *target = message->target->str;
	bool is_connect = message->parser.method == HTTP_CONNECT;
	struct http_parser_url url = { 0 };

	if (!is_connect && g_ascii_strncasecmp(target, "http://", strlen("http://")) != 0)
		return reject(message, "a proxy takes CONNECT, or a whole http:// URL");
	/* The parser's offsets have 16 bits, which LONGEST_HEAD keeps to. */
	if (strpbrk(target, "\t\f") || http_parser_parse_url(target, message->target->len, is_connect, &url) != 0)
		return reject(message, "the URL is not valid");
	const char *host = target + url.field_data[UF_HOST].off, *path = host + strcspn(host, "/?#");
	int port = url.field_set & 1 << UF_PORT ? url.port : 80;

	if (port == 0 || !box_endpoint_set(&message->endpoint, host, url.field_data[UF_HOST].len, port))
		return reject(message, "the host is neither a name nor an IP address in its usual form");
	struct box_endpoint shown = message->endpoint;

	shown.port = port == 80 ? 0 : port;
	message->authority = box_endpoint_text(&shown);
	message->path = g_strdup_printf("%s%.*s", *path == '/' ? "" : "/", (int)strcspn(path, "#"), path);
	return COMPLETE;
}

enum progress message_read_head(struct message *message, const char *bytes, size_t length, size_t *used)
{
	size_t room = LONGEST_HEAD - message->head_length;

	*used = length && room ? http_parser_execute(&message->parser, &callbacks, bytes, MIN(length, room)) : 0;
	message->head_length += *used;
	if (!message->head_ended && message->parser.http_errno)
		return reject(message, http_errno_description(message->parser.http_errno));
	if (!message->head_ended)
		return message->head_length < LONGEST_HEAD ? NEEDS_MORE : reject(message, "its head is over 64 KiB");
	/* The parser pauses before the head's last line feed. */
	++*used;
	if (message->parser.type == HTTP_RESPONSE)
		return COMPLETE;
	http_parser_pause(&message->parser, 0);
	return message_read_body(message, "\n", 1) == MALFORMED ? MALFORMED : read_target(message);
}

enum progress socks_read_greeting(const guint8 *bytes, size_t length, size_t *used, bool *needs_no_password)
{
	if (length < 2 || length < 2U + bytes[1])
		return NEEDS_MORE;
	*used = 2U + bytes[1];
	*needs_no_password = memchr(bytes + 2, SOCKS_NO_AUTHENTICATION, bytes[1]) != NULL;
	return bytes[0] == SOCKS_VERSION ? COMPLETE : MALFORMED;
}

/* RFC 1928: the version, the command, a spare byte, the kind of host, the host and the port. */
enum progress socks_read_request(const guint8 *bytes, size_t length, size_t *used, struct box_endpoint *endpoint)
{
	char text[INET6_ADDRSTRLEN];

	if (length < 5)
		return NEEDS_MORE;
	guint8 kind = bytes[3];
	const char *host = (const char *)bytes + (kind == SOCKS_NAME ? 5 : 4);
	size_t size = kind == SOCKS_IPV4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);

	if (bytes[0] != SOCKS_VERSION || bytes[1] != SOCKS_CONNECT)
		return MALFORMED;
	if (kind == SOCKS_NAME)
		size = bytes[4];
	else if (kind != SOCKS_IPV4 && kind != SOCKS_IPV6)
		return MALFORMED;
	*used = host - (const char *)bytes + size + 2;
	if (length < *used)
		return NEEDS_MORE;
	int port = bytes[*used - 2] << 8 | bytes[*used - 1];

	if (kind != SOCKS_NAME) {
		host = inet_ntop(kind == SOCKS_IPV4 ? AF_INET : AF_INET6, host, text, sizeof(text));
		size = strlen(text);
	}
	return port && box_endpoint_set(endpoint, host, size, port) ? COMPLETE : MALFORMED;
}
