#include "box-mcp/serve/request.h"

#include "box-mcp/serve/options.h"
#include "box-mcp/serve/tool-result.h"
#include "common/audit/audit.h"
#include "common/audit/mcp.h"
#include "common/base/json.h"

enum {
	PROGRESS_EVERY_MS = 2000
};

struct batch {
	size_t missing;
	json_t *answers;
};

static GQueue requests;

struct batch *batch_new(size_t count)
{
	return g_memdup2(&(struct batch){ count, json_array() }, sizeof(struct batch));
}

void peer_answer(struct peer *peer, struct batch *batch, json_t *answer)
{
	json_auto_t *owned = answer;

	if (!batch) {
		peer->answered(peer, owned);
		return;
	}
	if (owned)
		json_array_append(batch->answers, owned);
	if (--batch->missing > 0)
		return;
	json_auto_t *answers = batch->answers;

	g_free(batch);
	peer->answered(peer, json_array_size(answers) ? answers : NULL);
}

void peer_notify(struct peer *peer, const char *method, json_t *params)
{
	json_auto_t *message = rpc_notification(method, json_incref(params));

	peer->notify(peer, message);
}

json_t *error_response(json_t *id, enum rpc_code code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);

	va_end(arguments);
	return rpc_error(id, code, text, NULL);
}

struct request *request_new(struct peer *peer, struct batch *batch, const json_t *message, bool modern)
{
	json_t *params = json_object_get(message, "params");

	if (requests.length >= MAX_REQUESTS)
		return NULL;
	struct request *request = g_new(struct request, 1);

	*request = (struct request){ .peer = peer,
				     .batch = batch,
				     .id = json_incref(json_object_get(message, "id")),
				     .params = json_is_object(params) ? json_incref(params) : json_object(),
				     .method = json_incref(json_object_get(message, "method")),
				     .started = g_get_monotonic_time(),
				     .modern = modern };
	g_queue_push_tail(&requests, request);
	return request;
}

static void log_request(const struct request *request, const json_t *response)
{
	const char *method = json_string_value(request->method);

	if (!request->forwarded && !g_str_equal(method, "ping"))
		box_audit_in(serve_tenant(), serve_flags.shared->session, "mcp",
			     box_mcp_call_fields("box", method, box_json_string(request->params, "name"),
						 request->started, response ? box_mcp_outcome(response) : "cancelled"));
}

void request_respond(struct request *request, json_t *response)
{
	log_request(request, response);
	g_clear_handle_id(&request->progress_timer, g_source_remove);
	g_queue_remove(&requests, request);
	peer_answer(request->peer, request->batch, response);
	json_decref(request->id);
	json_decref(request->params);
	json_decref(request->method);
	json_decref(request->checkpoint);
	g_free(request);
}

static void modernise(json_t *result, bool cacheable)
{
	json_object_update_missing_new(result, json_pack("{ss}", "resultType", "complete"));
	mcp_set_meta(result, MCP_META_SERVER_INFO, mcp_implementation());
	/* Skills and servers come and go at any time, and are one user's. */
	if (cacheable && !mcp_requires_input(result))
		json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
}

void request_succeed(struct request *request, json_t *result)
{
	if (request->modern)
		modernise(result, request->cacheable);
	request_respond(request, rpc_result(request->id, result));
}

void request_finish_tool(struct request *request, json_t *fields)
{
	request_succeed(request, tool_result(fields));
}

static gboolean send_progress(void *user)
{
	struct request *request = user;
	int seconds = (int)((g_get_monotonic_time() - request->started) / G_USEC_PER_SEC);
	json_auto_t *params = json_pack("{sO si so}", "progressToken", mcp_meta(request->params, "progressToken"),
					"progress", seconds, "message", json_sprintf("running for %d s", seconds));

	peer_notify(request->peer, "notifications/progress", params);
	return G_SOURCE_CONTINUE;
}

void request_report_progress(struct request *request)
{
	const json_t *token = mcp_meta(request->params, "progressToken");

	if (json_is_string(token) || json_is_number(token))
		request->progress_timer = g_timeout_add(PROGRESS_EVERY_MS, send_progress, request);
}

static void cancel(struct request *request)
{
	if (request->cancel)
		request->cancel(request);
	request_respond(request, NULL);
}

void requests_cancel_id(const struct peer *sender, const json_t *id)
{
	for (GList *each = requests.head; each; each = each->next) {
		struct request *request = each->data;

		if (json_equal(request->id, id) && g_strcmp0(request->peer->session, sender->session) == 0) {
			cancel(request);
			return;
		}
	}
}

static int compare_peer(const void *request, const void *peer)
{
	return peer && ((const struct request *)request)->peer != peer;
}

void requests_cancel_all(const struct peer *peer)
{
	for (GList *found; (found = g_queue_find_custom(&requests, peer, compare_peer));)
		cancel(found->data);
}

bool requests_pending(void)
{
	for (GList *each = requests.head; each; each = each->next)
		if (!((struct request *)each->data)->endless)
			return true;
	return false;
}

void request_refuse_tool(struct request *request, const char *name, const char *reason)
{
	request_fail(request, RPC_INVALID_PARAMS, "the tool \"%.200s\" is not on offer: %s", name, reason);
}
