#include "box-exec/network/secrets/exchange.h"

#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n"
#define CLOSE "Connection: close\r\n"

enum {
	INFLATED_AT_ONCE = 1024, /* compressed bytes, each of which may become a thousand */
	GZIP_OR_ZLIB = MAX_WBITS + 32,
};

static void begin_turn(struct exchange *exchange)
{
	message_init(&exchange->request, HTTP_REQUEST);
	message_init(&exchange->response, HTTP_RESPONSE);
	scrubber_init(&exchange->scrubber, exchange->secrets);
	exchange->asked = exchange->answering = exchange->inflated = false;
}

static void end_turn(struct exchange *exchange)
{
	message_clear(&exchange->request);
	message_clear(&exchange->response);
	scrubber_clear(&exchange->scrubber);
	if (exchange->inflater)
		inflateEnd(exchange->inflater);
	g_clear_pointer(&exchange->inflater, g_free);
}

void exchange_start(struct exchange *exchange)
{
	exchange->to_client = g_string_new(NULL);
	exchange->to_server = g_string_new(NULL);
	begin_turn(exchange);
}

void exchange_clear(struct exchange *exchange)
{
	end_turn(exchange);
	g_string_free(exchange->to_client, TRUE);
	g_string_free(exchange->to_server, TRUE);
}

/* No cause quotes the server, so none holds a value. A response that has begun is just cut off. */
static void fail(struct exchange *exchange, int status, const char *cause, const char *detail)
{
	g_autofree char *text = g_strconcat("box: ", cause, detail, NULL);
	bool has_body = exchange->request.parser.method != HTTP_HEAD;

	if (!exchange->answering)
		g_string_append_printf(exchange->to_client,
				       "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n" CLOSE
				       "\r\n%s%s",
				       status, text, strlen(text) + 1, has_body ? text : "", has_body ? "\n" : "");
	exchange->over = true;
}

static bool header_is(const struct message *message, const char *name, const char *value)
{
	const char *given = message_header(message, name);

	return given && g_ascii_strcasecmp(given, value) == 0;
}

/* Other units, such as a database's rows, do not cut a value in two. */
static bool counts_bytes(const char *range)
{
	return !range || *range == ',' || g_ascii_strncasecmp(range, "bytes", strlen("bytes")) == 0;
}

static void reveal_in_headers(struct exchange *exchange)
{
	const GArray *headers = exchange->request.headers;
	const char *authorization = message_header(&exchange->request, "authorization");

	for (guint i = 0; i < headers->len; i++) {
		GString *value = g_array_index(headers, struct header, i).value;
		bool is_authorization = value->str == authorization;

		if (!reveal(exchange->secrets, value) && is_authorization)
			reveal_basic(exchange->secrets, value, &exchange->scrubber);
		if (is_authorization)
			authorization = NULL;
	}
}

/* The server is asked for nothing in which a value would be hard to find: no compression, and no part of a body. */
static void pass_request_head(struct exchange *exchange)
{
	struct message *request = &exchange->request;
	const char *without[] = { "accept-encoding", "sec-websocket-extensions",
				  counts_bytes(message_header(request, "range")) ? "range" : NULL, "if-range", NULL };

	exchange->wants_frames = request->ended && header_is(request, "upgrade", "websocket");
	if (exchange->reveals)
		reveal_in_headers(exchange);
	g_autofree char *lines = message_header_lines(request, without);
	g_autofree char *origin = exchange->for_proxy ? g_strconcat("http://", request->authority, NULL) : g_strdup("");

	g_string_append_printf(exchange->to_server, "%s %s%s HTTP/1.%d\r\nHost: %s\r\n%s%s",
			       llhttp_method_name(request->parser.method), origin, request->path,
			       request->parser.http_minor > 0, request->authority, lines,
			       exchange->for_proxy ? exchange->for_proxy : "");
	g_string_append_printf(exchange->to_server, "Accept-Encoding: identity\r\n%s\r\n",
			       exchange->wants_frames ? UPGRADE : "");
	exchange->response.answers_head = request->parser.method == HTTP_HEAD;
	exchange->asked = true;
}

/* A front end that serves many sites goes by the Host header, and would hand the value to another. */
static void take_request_head(struct exchange *exchange)
{
	struct message *request = &exchange->request;

	if (!message_locate(request, exchange->scheme))
		fail(exchange, 400, "malformed request: ", request->fault);
	else if (!g_str_equal(request->endpoint.host, exchange->endpoint->host) ||
		 request->endpoint.port != exchange->endpoint->port)
		fail(exchange, 421, "the request names another host or port than its connection to ",
		     exchange->endpoint->host);
	else if (exchange->failure)
		fail(exchange, 502, exchange->failure, NULL);
	else
		pass_request_head(exchange);
}

static bool stays_open(const struct exchange *exchange)
{
	return exchange->request.keeps_alive && exchange->request.parser.http_minor > 0 &&
	       exchange->response.keeps_alive;
}

/* One request at a time, so that each response is known to be whose it is. */
static void end_turn_if_done(struct exchange *exchange)
{
	if (exchange->over || exchange->in_frames || !exchange->response.ended)
		return;
	exchange->over = !stays_open(exchange);
	if (!exchange->over && exchange->request.ended) {
		end_turn(exchange);
		begin_turn(exchange);
	}
}

static size_t take_request(struct exchange *exchange, const char *bytes, size_t length)
{
	struct message *request = &exchange->request;
	size_t used;

	if (!exchange->asked) {
		if (message_read_head(request, bytes, length, &used) == COMPLETE)
			take_request_head(exchange);
	} else if (message_read_body(request, bytes, length, &used) != MALFORMED) {
		message_frame(exchange->to_server, request->body, request->framing, request->ended);
	}
	if (request->fault && !exchange->over)
		fail(exchange, 400, "malformed request: ", request->fault);
	end_turn_if_done(exchange);
	return used;
}

size_t exchange_from_client(struct exchange *exchange, const char *bytes, size_t length)
{
	if (length == 0 || exchange->over || exchange->to_server->len >= EXCHANGE_BACKLOG)
		return 0;
	if (!exchange->in_frames)
		return exchange->request.ended ? 0 : take_request(exchange, bytes, length);
	g_string_append_len(exchange->to_server, bytes, (gssize)length);
	return length;
}

/* A stand-in is as long as its value, but not in every spelling. */
static enum framing choose_framing(const struct exchange *exchange)
{
	enum framing given = exchange->response.framing;

	if (given == NO_BODY || (given == BY_LENGTH && !exchange->inflater && !exchange->scrubber.changes_length))
		return given;
	return exchange->request.parser.http_minor > 0 ? IN_CHUNKS : UNTIL_CLOSE;
}

static void pass_response_head(struct exchange *exchange, const char *connection)
{
	const struct message *response = &exchange->response;
	enum framing framing = exchange->framing = choose_framing(exchange);
	const char *without[] = { "accept-ranges", "transfer-encoding", "content-encoding",
				  framing == IN_CHUNKS || framing == UNTIL_CLOSE ? "content-length" : NULL, NULL };
	g_autofree char *lines = message_header_lines(response, without);
	g_autofree char *text = g_strconcat(response->target->str, "\r\n", lines, NULL);

	g_string_append_printf(exchange->to_client, "HTTP/1.1 %03d ", response->parser.status_code);
	scrub_whole(&exchange->scrubber, text, strlen(text), exchange->to_client);
	g_string_append_printf(exchange->to_client, "%s%s\r\n", connection,
			       framing == IN_CHUNKS ? "Transfer-Encoding: chunked\r\n" : "");
}

/* Some servers compress whatever they are asked. */
static bool prepare_to_read(struct exchange *exchange)
{
	const struct message *response = &exchange->response;
	const char *name = "content-encoding";

	if (response->framing == NO_BODY || !message_header(response, name) || header_is(response, name, "identity"))
		return true;
	if (!header_is(response, name, "gzip") && !header_is(response, name, "deflate"))
		return false;
	exchange->inflater = g_new0(z_stream, 1);
	return inflateInit2(exchange->inflater, GZIP_OR_ZLIB) == Z_OK;
}

static void take_response_head(struct exchange *exchange)
{
	struct message *response = &exchange->response;
	unsigned status = response->parser.status_code;

	if (status == 101 && exchange->wants_frames) {
		pass_response_head(exchange, UPGRADE);
		exchange->answering = exchange->in_frames = true;
	} else if (status == 101) {
		fail(exchange, 502, "the server switched to a protocol that box cannot search for the secret", NULL);
	} else if (status < 200) {
		pass_response_head(exchange, "");
		message_clear(response);
		message_init(response, HTTP_RESPONSE);
		response->answers_head = exchange->request.parser.method == HTTP_HEAD;
	} else if (status == 206 && counts_bytes(message_header(response, "content-range"))) {
		fail(exchange, 502, "the server sent a part of a body, which could hold a part of the secret", NULL);
	} else if (!prepare_to_read(exchange)) {
		fail(exchange, 502, "the server used a Content-Encoding that box cannot search for the secret", NULL);
	} else {
		pass_response_head(exchange, stays_open(exchange) ? "" : CLOSE);
		exchange->answering = true;
	}
}

static bool inflate_body(struct exchange *exchange, GString *clean)
{
	z_stream *inflater = exchange->inflater;
	char piece[16 << 10];

	inflater->next_in = (Bytef *)exchange->response.body->str;
	inflater->avail_in = exchange->response.body->len;
	for (bool more = inflater->avail_in > 0; more;) {
		if (exchange->inflated)
			inflateReset(inflater); /* a gzip file may have several members */
		inflater->next_out = (Bytef *)piece;
		inflater->avail_out = sizeof(piece);
		int status = inflate(inflater, Z_SYNC_FLUSH);

		if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
			return false;
		scrub(&exchange->scrubber, piece, sizeof(piece) - inflater->avail_out, false, clean);
		exchange->inflated = status == Z_STREAM_END;
		more = inflater->avail_in > 0 || (inflater->avail_out == 0 && !exchange->inflated);
	}
	return !exchange->response.ended || exchange->inflated || inflater->total_in == 0;
}

/* What is held back of a body that is cut off is never sent, since it may be the start of a value. */
static void pass_response_body(struct exchange *exchange)
{
	struct message *response = &exchange->response;
	g_autoptr(GString) clean = g_string_new(NULL);

	if (exchange->inflater && !inflate_body(exchange, clean)) {
		exchange->over = true;
		return;
	}
	scrub(&exchange->scrubber, response->body->str, exchange->inflater ? 0 : response->body->len, response->ended,
	      clean);
	g_string_truncate(response->body, 0);
	message_frame(exchange->to_client, clean, exchange->framing, response->ended);
}

static size_t take_response(struct exchange *exchange, const char *bytes, size_t length)
{
	struct message *response = &exchange->response;
	size_t used;

	if (!exchange->answering) {
		if (message_read_head(response, bytes, length, &used) == COMPLETE)
			take_response_head(exchange);
	} else if (message_read_body(response, bytes, exchange->inflater ? MIN(length, INFLATED_AT_ONCE) : length,
				     &used) != MALFORMED) {
		pass_response_body(exchange);
	}
	if (response->fault)
		fail(exchange, 502, "malformed response: ", response->fault);
	end_turn_if_done(exchange);
	return used;
}

size_t exchange_from_server(struct exchange *exchange, const char *bytes, size_t length)
{
	if (length == 0 || exchange->over || exchange->to_client->len >= EXCHANGE_BACKLOG)
		return 0;
	if (exchange->in_frames)
		exchange->over =
			!frames_scrub(&exchange->frames, &exchange->scrubber, bytes, length, exchange->to_client);
	else if (exchange->asked && !exchange->response.ended)
		return take_response(exchange, bytes, length);
	else
		exchange->over = true; /* it answers no request */
	return length;
}

void exchange_server_ended(struct exchange *exchange)
{
	if (exchange->over || exchange->failure)
		return;
	if (exchange->answering && exchange->response.framing == UNTIL_CLOSE) {
		exchange->response.ended = true;
		pass_response_body(exchange);
	}
	/* A client that finds a kept connection closed tries again, which it would not do after a 502. */
	exchange->over = true;
}
