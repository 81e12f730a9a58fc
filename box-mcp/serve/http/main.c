/* box-mcp-http: the Streamable HTTP transport of `box mcp serve`. */
#include "common/options/main.h"
#include "box-mcp/serve/http/access.h"
#include "box-mcp/serve/http/headers.h"
#include "box-mcp/serve/protocol.h"
#include "box-mcp/serve/serve.h"
#include "box-mcp/serve/subscribe.h"
#include "common/base/json.h"
#include "common/base/token.h"

enum {
	KEEP_ALIVE_SEC = 25 /* clients and proxies give up on a silent answer */
};

/* A POST, or the GET on which a client of the older era hears of changes. */
struct exchange {
	struct peer peer;
	struct box_http *http; /* NULL once closed */
	bool modern, takes_events, streaming, opens_session;
	bool wants_answer; /* the body is a request */
	bool in_progress;  /* the protocol still knows the peer */
	guint keep_alive;
};

static void release(struct exchange *exchange)
{
	if (exchange->http || exchange->in_progress)
		return;
	g_free(exchange->peer.session);
	g_free(exchange);
}

static void respond(struct box_http *http, int status, const char *header, const char *value, const json_t *body)
{
	g_autofree char *text = rpc_dump(body);

	box_http_respond(http, status, (const char *[]){ "Content-Type", "application/json", header, value, NULL },
			 text);
}

static void refuse(struct box_http *http, int status, const char *header, const char *value, const char *cause)
{
	json_auto_t *body = error_response(NULL, RPC_INVALID_REQUEST, "%s", cause);

	respond(http, status, header, value, body);
}

static void send_text(struct exchange *exchange, const char *text)
{
	static const char *const headers[] = {
		"Content-Type", "text/event-stream", "Cache-Control", "no-cache", "X-Accel-Buffering", "no", NULL,
	};

	if (!exchange->streaming)
		box_http_begin(exchange->http, 200, headers);
	exchange->streaming = true;
	box_http_send(exchange->http, text, strlen(text));
}

static void send_event(struct exchange *exchange, const json_t *message)
{
	g_autofree char *text = rpc_dump(message);

	send_text(exchange, "event: message\ndata: ");
	send_text(exchange, text);
	send_text(exchange, "\n\n");
}

static gboolean send_comment(gpointer exchange)
{
	send_text(exchange, ":\n\n");
	return G_SOURCE_CONTINUE;
}

static void on_notification(struct peer *peer, const json_t *notification)
{
	struct exchange *exchange = (struct exchange *)peer;

	if (exchange->http && exchange->takes_events && box_http_backlog(exchange->http) < MAX_BACKLOG)
		send_event(exchange, notification);
}

static int status_of(const struct exchange *exchange, const json_t *answer)
{
	json_int_t code = box_json_int(json_object_get(answer, "error"), "code");

	if (json_is_null(json_object_get(answer, "id")))
		return 400;
	if (exchange->modern && code == RPC_MISSING_CAPABILITY)
		return 400;
	return exchange->modern && code == RPC_METHOD_NOT_FOUND ? 404 : 200;
}

/* The id tells clients apart, and ends in what this one can answer, so none is ever unknown. */
static char *new_session(const struct peer *peer)
{
	g_autofree char *token = box_token_new();

	return g_strdup_printf("%s.%u", token, peer->abilities);
}

static unsigned abilities_of(const char *session)
{
	const char *dot = session ? strchr(session, '.') : NULL;

	return dot ? (unsigned)g_ascii_strtoull(dot + 1, NULL, 10) : 0;
}

static void deliver(struct exchange *exchange, const json_t *answer)
{
	if (answer && !exchange->streaming) {
		g_autofree char *session = exchange->opens_session && json_object_get(answer, "result")
						   ? new_session(&exchange->peer)
						   : NULL;

		respond(exchange->http, status_of(exchange, answer), session ? "Mcp-Session-Id" : NULL, session,
			answer);
	} else if (exchange->streaming || exchange->wants_answer) {
		if (answer)
			send_event(exchange, answer);
		else
			send_comment(exchange);
		box_http_end(exchange->http, false);
	} else {
		box_http_respond(exchange->http, 202, NULL, NULL);
	}
}

static void on_answer(struct peer *peer, const json_t *answer)
{
	struct exchange *exchange = (struct exchange *)peer;

	g_clear_handle_id(&exchange->keep_alive, g_source_remove);
	if (exchange->http)
		deliver(exchange, answer);
	exchange->in_progress = false;
	release(exchange);
}

static void keep_alive(struct exchange *exchange)
{
	if (exchange->takes_events)
		exchange->keep_alive = g_timeout_add_seconds(KEEP_ALIVE_SEC, send_comment, exchange);
}

static void on_body(void *user, const char *bytes, size_t length)
{
	struct exchange *exchange = user;
	json_auto_t *refusal = NULL;
	json_auto_t *message = protocol_parse(bytes, length, &refusal);
	const char *method = box_json_string(message, "method");

	if (message)
		refusal = headers_check(exchange->http, message, &exchange->modern);
	if (refusal) {
		respond(exchange->http, 400, NULL, NULL, refusal);
		return;
	}
	/* Out of reach of a notification from any other client. */
	if (exchange->modern) {
		g_free(exchange->peer.session);
		exchange->peer.session = box_token_new();
	}
	exchange->wants_answer = method && json_object_get(message, "id");
	exchange->opens_session = g_strcmp0(method, "initialize") == 0;
	exchange->in_progress = true;
	keep_alive(exchange);
	protocol_receive(&exchange->peer, message);
}

/* In the older era a lost connection is no cancellation. */
static void on_closed(void *user)
{
	struct exchange *exchange = user;

	exchange->http = NULL;
	g_clear_handle_id(&exchange->keep_alive, g_source_remove);
	subscribe_close_stream(&exchange->peer);
	if (exchange->modern && exchange->in_progress)
		requests_cancel_all(&exchange->peer);
	else
		release(exchange);
}

static void on_get(void *user, G_GNUC_UNUSED const char *bytes, G_GNUC_UNUSED size_t length)
{
	struct exchange *exchange = user;

	subscribe_open_stream(&exchange->peer);
	send_comment(exchange);
	keep_alive(exchange);
}

static void accept_exchange(struct box_http *http, const struct box_http_handlers *handlers)
{
	g_autofree char *accepted = box_http_header(http, "accept");
	struct exchange *exchange = g_new0(struct exchange, 1);

	exchange->peer = (struct peer){ .notify = on_notification,
					.answered = on_answer,
					.session = box_http_header(http, "mcp-session-id") };
	exchange->http = http;
	exchange->takes_events = !accepted || strstr(accepted, "text/event-stream") || strstr(accepted, "*/*");
	exchange->peer.abilities = exchange->takes_events ? abilities_of(exchange->peer.session) : 0;
	box_http_accept(http, handlers, exchange);
}

static bool is_older_listener(const struct box_http *http)
{
	g_autofree char *session = box_http_header(http, "mcp-session-id");
	g_autofree char *version = box_http_header(http, "mcp-protocol-version");

	return g_str_equal(box_http_method(http), "GET") && !box_http_wants_websocket(http) && session &&
	       (!version || mcp_is_legacy_version(version));
}

static bool holds_json(const struct box_http *http)
{
	static const char json[] = "application/json";
	g_autofree char *type = box_http_header(http, "content-type");

	return type && g_ascii_strncasecmp(type, json, strlen(json)) == 0;
}

/* Origin and Host have been checked by now. */
static void route(struct box_http *http)
{
	static const struct box_http_handlers post = { .message = on_body, .closed = on_closed };
	static const struct box_http_handlers get = { .message = on_get, .closed = on_closed };

	if (!g_strv_contains((const char *[]){ "/mcp", "/mcp/", "/", NULL }, box_http_path(http)))
		refuse(http, 404, NULL, NULL, "MCP is served at /mcp");
	else if (!access_allows(http))
		refuse(http, 401, "WWW-Authenticate", "Bearer realm=\"box\"",
		       "the header \"Authorization: Bearer TOKEN\" is missing, or its token is wrong");
	else if (is_older_listener(http))
		accept_exchange(http, &get);
	else if (!g_str_equal(box_http_method(http), "POST"))
		refuse(http, 405, "Allow", "POST", "send each message with POST");
	else if (!holds_json(http))
		refuse(http, 415, NULL, NULL, "the Content-Type must be application/json");
	else
		accept_exchange(http, &post);
}

static int run_serve(const struct box_flags *flags, G_GNUC_UNUSED char **arguments, GError **error)
{
	g_autofree char *host = NULL;
	int port = 0;

	if (!access_start(&host, &port, error) || !serve_start(flags, error))
		return 0;
	struct box_http_server *server = box_http_listen(host, port, RPC_MAX_MESSAGE, route, error);

	if (!server)
		return 0;
	access_announce(host, box_http_port(server));
	serve_run();
	box_http_stop(server);
	return 0;
}

int main(int argc, char **argv)
{
	static const struct box_command serve = SERVE_COMMAND(run_serve);

	return box_main("mcp", (const struct box_command *const[]){ &serve, NULL }, argc, argv);
}
