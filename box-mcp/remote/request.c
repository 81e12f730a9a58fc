#include "box-mcp/remote/request.h"

#include "box-mcp/remote/session.h"
#include "box-mcp/rpc/rpc.h"
#include "common/base/json.h"

#include <unistd.h>

enum {
	MOST_PAGES = 1000,
	LISTING_MS = 30000,
	MOST_FAILED_RESUMPTIONS = 3,
	LONGEST_PAUSE_MS = 30000,
};

/* The JSON-RPC error that came with a failing status, or NULL. One about credentials might quote them. */
static json_t *refusal_of(const struct exchange *exchange)
{
	const struct box_fetch_reply *reply = &exchange->reply;

	if (reply->status < 400 || reply->status == 401 || reply->status == 403)
		return NULL;
	json_auto_t *body = rpc_parse(reply->body->str, reply->body->len, NULL);
	json_t *refusal = json_object_get(body, "error");

	return box_json_int(refusal, "code") < 0 && box_json_string(refusal, "message") ? json_incref(refusal) : NULL;
}

/* A list of tools teaches box-mcp/remote/routing.h their headers. */
static void list_tools(const json_t *call)
{
	json_auto_t *id = json_sprintf("list-%" JSON_INTEGER_FORMAT, box_json_int(call, "id"));
	json_auto_t *params = json_object();

	json_object_set(params, "_meta", json_object_get(json_object_get(call, "params"), "_meta"));
	mcp_set_meta(params, "progressToken", NULL);
	for (int page = 0; page < MOST_PAGES; page++) {
		json_auto_t *request = rpc_request(id, "tools/list", json_incref(params));
		g_autoptr(Exchange) listing = exchange_new(request);

		listing->quiet = true;
		exchange_end_in(listing, LISTING_MS);
		exchange_send(listing, "POST", NULL);
		json_t *cursor = json_object_get(json_object_get(listing->answer, "result"), "nextCursor");

		if (!json_is_string(cursor))
			return;
		json_object_set(params, "cursor", cursor);
	}
}

static bool mend_cause(const struct exchange *failed)
{
	json_auto_t *refusal = refusal_of(failed);
	json_int_t code = box_json_int(refusal, "code");

	if (!exchange_is_modern(failed))
		return session_renew(failed);
	if (code == RPC_HEADER_MISMATCH && exchange_is(failed, "tools/call")) {
		list_tools(failed->message);
		return true;
	}
	return code == RPC_UNSUPPORTED_VERSION &&
	       box_json_contains(json_object_get(json_object_get(refusal, "data"), "supported"), MCP_MODERN_VERSION);
}

bool request_post(struct exchange *exchange, GError **error)
{
	if (exchange_send(exchange, "POST", error))
		return true;
	if (!mend_cause(exchange))
		return false;
	g_clear_error(error);
	bool sent = exchange_send(exchange, "POST", error);

	if (exchange->session)
		session_listen();
	return sent;
}

/* A legacy server may close a stream whose events have ids, and expect the client to ask for the rest. */
static void resume(struct exchange *exchange, GError **error)
{
	for (int failures = 0; !exchange->answered && exchange->stream.last_id && failures < MOST_FAILED_RESUMPTIONS &&
			       !box_error_is(*error, BOX_TOO_LARGE) &&
			       exchange_wait(exchange, exchange->stream.retry_ms);) {
		g_clear_error(error);
		failures = exchange_send(exchange, "GET", error) || exchange->reply.streamed ? 0 : failures + 1;
	}
}

/* On stdio a subscription lasts as long as the server, so here it outlasts a connection. */
static void subscribe_again(struct exchange *exchange, GError **error)
{
	for (guint64 pause_ms = 1000;
	     !exchange->answered && exchange->reply.status / 100 != 4 && exchange_wait(exchange, pause_ms);) {
		g_clear_error(error);
		request_post(exchange, error);
		pause_ms = exchange->reply.streamed ? 1000 : MIN(2 * pause_ms, LONGEST_PAUSE_MS);
	}
}

static void answer_with_failure(const struct exchange *exchange, const GError *error)
{
	const char *cause = error ? error->message : "the server's reply ended without an answer in MCP";
	json_t *id = json_object_get(exchange->message, "id"), *refusal = refusal_of(exchange);

	if (refusal) {
		exchange_write(json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "error", refusal));
	} else if (exchange_is(exchange, "initialize")) {
		/* Only when the sandbox ends does the supervisor hear of a host that its network refused. */
		box_warn("%s", cause);
		_exit(1);
	} else {
		exchange_write(rpc_error(id, RPC_INTERNAL_ERROR, cause, NULL));
	}
}

void request_run(struct exchange *exchange)
{
	g_autoptr(GError) error = NULL;

	session_await();
	if (!exchange_wait(exchange, 0))
		return;
	request_post(exchange, &error);
	if (exchange_is(exchange, "subscriptions/listen"))
		subscribe_again(exchange, &error);
	else if (!exchange_is_modern(exchange))
		resume(exchange, &error);
	if (exchange->answered)
		return;
	if (exchange_wait(exchange, 0))
		answer_with_failure(exchange, error);
}
