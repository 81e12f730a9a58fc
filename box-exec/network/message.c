#include "box-exec/network/message.h"

#include <arpa/inet.h>

static void clear_header(void *header)
{
	g_string_free(((struct header *)header)->name, TRUE);
	g_string_free(((struct header *)header)->value, TRUE);
}

void message_init(struct message *message, llhttp_type_t type)
{
	*message = (struct message){
		.target = g_string_new(NULL),
		.headers = g_array_new(FALSE, FALSE, sizeof(struct header)),
		.body = g_string_new(NULL),
	};
	g_array_set_clear_func(message->headers, clear_header);
	parser_init(&message->parser, type);
	message->parser.data = message;
}

void message_clear(struct message *message)
{
	g_string_free(message->target, TRUE);
	g_array_unref(message->headers);
	g_string_free(message->body, TRUE);
	g_free(message->authority);
	g_free(message->path);
}

static struct header *header_at(const struct message *message, guint index)
{
	return &g_array_index(message->headers, struct header, index);
}

const char *message_header(const struct message *message, const char *name)
{
	const char *value = NULL;

	for (guint i = 0; i < message->headers->len; i++)
		if (g_ascii_strcasecmp(header_at(message, i)->name->str, name) == 0)
			value = value ? "," : header_at(message, i)->value->str;
	return value;
}

static bool is_among(const char *name, const char *const *names)
{
	while (names && *names && g_ascii_strcasecmp(name, *names) != 0)
		names++;
	return names && *names;
}

/* Host is written anew, so that a request cannot name one host to box and another to the server. */
char *message_header_lines(const struct message *message, const char *const *without)
{
	static const char *const dropped[] = { "connection", "proxy-connection", "keep-alive", "proxy-authorization",
					       "te",         "upgrade",          "host",       NULL };
	GString *lines = g_string_new(NULL);

	for (guint i = 0; i < message->headers->len; i++) {
		const struct header *header = header_at(message, i);

		if (!is_among(header->name->str, dropped) && !is_among(header->name->str, without))
			g_string_append_printf(lines, "%s: %s\r\n", header->name->str, header->value->str);
	}
	return g_string_free(lines, FALSE);
}

void message_frame(GString *out, GString *data, enum framing framing, bool is_last)
{
	bool is_chunk = framing == IN_CHUNKS && data->len > 0;

	if (is_chunk)
		g_string_append_printf(out, "%zx\r\n", data->len);
	g_string_append_len(out, data->str, (gssize)data->len);
	g_string_truncate(data, 0);
	if (is_chunk)
		g_string_append(out, "\r\n");
	if (framing == IN_CHUNKS && is_last)
		g_string_append(out, "0\r\n\r\n");
}

static int on_target(llhttp_t *parser, const char *bytes, size_t length)
{
	g_string_append_len(((struct message *)parser->data)->target, bytes, (gssize)length);
	return 0;
}

/* Trailers come this way too, and are dropped. */
static int on_name(llhttp_t *parser, const char *bytes, size_t length)
{
	struct message *message = parser->data;

	if (message->head_ended)
		return 0;
	if (!message->in_name)
		g_array_append_vals(message->headers, &(struct header){ g_string_new(NULL), g_string_new(NULL) }, 1);
	message->in_name = true;
	g_string_append_len(header_at(message, message->headers->len - 1)->name, bytes, (gssize)length);
	return 0;
}

static int on_value(llhttp_t *parser, const char *bytes, size_t length)
{
	struct message *message = parser->data;

	if (message->head_ended)
		return 0;
	if (message->headers->len == 0)
		return -1;
	message->in_name = false;
	g_string_append_len(header_at(message, message->headers->len - 1)->value, bytes, (gssize)length);
	return 0;
}

static enum framing framing_of(const struct message *message)
{
	unsigned status = message->parser.status_code;
	bool is_response = message->parser.type == HTTP_RESPONSE;

	if (is_response && (message->answers_head || status < 200 || status == 204 || status == 304))
		return NO_BODY;
	if (message->parser.flags & F_CHUNKED)
		return IN_CHUNKS;
	if (message_header(message, "content-length"))
		return message->parser.content_length ? BY_LENGTH : NO_BODY;
	return is_response ? UNTIL_CLOSE : NO_BODY;
}

static int on_head_end(llhttp_t *parser)
{
	struct message *message = parser->data;

	message->head_ended = true;
	message->framing = framing_of(message);
	message->keeps_alive = llhttp_should_keep_alive(parser) || (message->answers_head && parser->http_minor > 0 &&
								    !(parser->flags & F_CONNECTION_CLOSE));
	return message->framing == NO_BODY; /* 1 tells the parser so */
}

static int on_body(llhttp_t *parser, const char *bytes, size_t length)
{
	g_string_append_len(((struct message *)parser->data)->body, bytes, (gssize)length);
	return 0;
}

static int on_end(llhttp_t *parser)
{
	((struct message *)parser->data)->ended = true;
	return parser_pause(parser);
}

static const llhttp_settings_t callbacks = {
	.on_url = on_target,
	.on_status = on_target,
	.on_header_field = on_name,
	.on_header_value = on_value,
	.on_headers_complete = on_head_end,
	.on_body = on_body,
	.on_message_complete = on_end,
};

static bool holds_any(const GString *text, const char *characters)
{
	return strcspn(text->str, characters) < text->len;
}

/* Where parsers could disagree on the end of a body, a second request could hide in it. */
static bool is_framed_plainly(const struct message *message)
{
	const char *coding = message_header(message, "transfer-encoding");
	const char *length = message_header(message, "content-length");
	guint64 stated = message->parser.content_length;

	if (coding || message->parser.flags & F_CHUNKED)
		return coding && !length && g_ascii_strcasecmp(coding, "chunked") == 0 &&
		       message->parser.flags & F_CHUNKED && message->parser.http_minor > 0;
	if (message->framing != BY_LENGTH && message->parser.type == HTTP_RESPONSE)
		return true;
	return !length || g_ascii_string_to_unsigned(length, 10, stated, stated, NULL, NULL);
}

/* Versions of the parser differ in what they let through, so what is passed on is checked here. */
static const char *check_head(const struct message *message)
{
	if (message->parser.http_major != 1)
		return "it is not HTTP/1";
	if (holds_any(message->target, message->parser.type == HTTP_REQUEST ? "\r\n\t\f " : "\r\n"))
		return "its first line is not valid";
	for (guint i = 0; i < message->headers->len; i++) {
		const struct header *header = header_at(message, i);

		if (!header->name->len || holds_any(header->name, "\r\n\t :") || holds_any(header->value, "\r\n"))
			return "a header is not valid";
		g_string_truncate(header->value, strlen(g_strchomp(header->value->str)));
	}
	return is_framed_plainly(message) ? NULL : "the length of its body is not clear";
}

/* llhttp 8 takes a carriage return and any byte for the end of a line. */
static bool has_stray_return(struct message *message, const char *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (message->after_return && bytes[i] != '\n')
			return true;
		message->after_return = bytes[i] == '\r';
	}
	return false;
}

/* A line at a time, so that the parser stops where the head does. */
enum progress message_read_head(struct message *message, const char *bytes, size_t length, size_t *used)
{
	for (*used = 0; *used < length && !message->head_ended && !message->fault;) {
		const char *line = bytes + *used, *end = memchr(line, '\n', length - *used);
		size_t size = end ? (size_t)(end + 1 - line) : length - *used;

		*used += size;
		message->head_length += size;
		if (message->head_length > LONGEST_HEAD)
			message->fault = "its head is over 64 KiB";
		else if (message->headers->len > MOST_HEADERS)
			message->fault = "it has over 512 headers";
		else if (has_stray_return(message, line, size))
			message->fault = "its head has a carriage return that ends no line";
		else
			parser_run(&message->parser, &callbacks, line, size, &message->fault);
		if (message->head_ended && !message->fault)
			message->fault = check_head(message);
	}
	if (message->fault)
		return MALFORMED;
	return message->head_ended ? COMPLETE : NEEDS_MORE;
}

enum progress message_read_body(struct message *message, const char *bytes, size_t length, size_t *used)
{
	*used = 0;
	if (!message->ended && !message->fault && length > 0)
		*used = parser_run(&message->parser, &callbacks, bytes, length, &message->fault);
	if (message->fault)
		return MALFORMED;
	return message->ended ? COMPLETE : NEEDS_MORE;
}

/* With a usual port of 0, the authority must name one. */
static bool read_authority(struct message *request, const char *start, size_t length, int usual_port)
{
	g_autofree char *text = g_strndup(start, length);
	const char *user_end = strrchr(text, '@');
	struct box_host_rule rule;

	if (!box_host_rule_parse(user_end ? user_end + 1 : text, &rule, NULL) || rule.wildcard ||
	    !(rule.endpoint.port || usual_port)) {
		request->fault = "the host is neither a name nor an IP address in its usual form, or its port is wrong";
		return false;
	}
	request->endpoint = rule.endpoint;
	request->endpoint.port = rule.endpoint.port ? rule.endpoint.port : usual_port;
	if (rule.endpoint.port == usual_port)
		rule.endpoint.port = 0;
	request->authority = box_endpoint_text(&rule.endpoint);
	return true;
}

bool message_locate(struct message *request, const char *scheme)
{
	g_autofree char *prefix = g_strconcat(scheme ? scheme : "http", "://", NULL);
	const char *host = request->target->str, *path = host;
	bool is_connect = request->parser.method == HTTP_CONNECT;
	int usual_port = g_str_equal(prefix, "https://") ? 443 : 80;
	size_t length;

	if (is_connect && !scheme) {
		request->path = g_strdup("/");
		return read_authority(request, host, strlen(host), 0);
	}
	if (!is_connect && g_ascii_strncasecmp(host, prefix, strlen(prefix)) == 0) {
		host += strlen(prefix);
		length = strcspn(host, "/?#");
		path = host + length;
	} else if (!is_connect && scheme && *path == '/' && message_header(request, "host")) {
		host = message_header(request, "host");
		length = strlen(host);
	} else {
		request->fault =
			scheme ? "it needs a path and a Host header" : "a proxy takes CONNECT, or a whole http:// URL";
		return false;
	}
	request->path = g_strdup_printf("%s%.*s", *path == '/' ? "" : "/", (int)strcspn(path, "#"), path);
	return read_authority(request, host, length, usual_port);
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
