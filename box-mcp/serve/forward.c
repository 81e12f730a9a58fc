#include "box-mcp/serve/forward.h"

#include "box-mcp/client/hosted.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/options.h"
#include "common/base/json.h"
#include "common/workspace/checkpoint.h"

struct forward {
	struct request *request;
	char *server;
	json_t *params;
	struct box_child *save;
	struct hosted_call *call;
};

static bool calls_tool(const struct request *request)
{
	return g_str_equal(json_string_value(request->method), "tools/call");
}

static void forward_free(struct forward *forward)
{
	json_decref(forward->params);
	g_free(forward->server);
	g_free(forward);
}

void forward_fail(struct request *request, const GError *error)
{
	const char *hint = box_error_hint(error);
	g_autofree char *text = g_strconcat(error->message, hint && *hint ? "\nhint: " : NULL, hint, NULL);

	/* No structuredContent: a client would hold it to the tool's own schema. */
	if (calls_tool(request))
		request_succeed(request, json_pack("{s[{ss so}] sb}", "content", "type", "text", "text",
						   box_json_text(text), "isError", true));
	else
		request_fail(request, RPC_INTERNAL_ERROR, "%s", text);
}

static void on_progress(void *user, json_t *params)
{
	const struct forward *forward = user;

	peer_notify(forward->request->peer, "notifications/progress", params);
}

static void on_answered(void *user, json_t *response, const GError *error)
{
	struct forward *forward = user;
	struct request *request = forward->request;
	json_t *result = json_object_get(response, "result"), *failure = json_object_get(response, "error");

	if (error) {
		forward_fail(request, error);
	} else if (result) {
		if (!request->modern && !rpc_payload_is_object(json_object_get(result, "structuredContent")))
			json_object_del(result, "structuredContent");
		if (request->checkpoint)
			mcp_set_meta(result, MCP_META_CHECKPOINT, json_incref(request->checkpoint));
		request_succeed(request, json_copy(result));
	} else {
		request_respond(request,
				json_pack("{ss sO sO}", "jsonrpc", "2.0", "id", request->id, "error", failure));
	}
	forward_free(forward);
}

static void send_on(struct forward *forward)
{
	static const struct hosted_handlers handlers = { .progress = on_progress, .finished = on_answered };
	struct request *request = forward->request;
	g_autoptr(GError) error = NULL;

	mcp_set_meta(forward->params, "progressToken", json_incref(mcp_meta(request->params, "progressToken")));
	mcp_set_meta(forward->params, MCP_META_CHECKPOINT, json_incref(request->checkpoint));
	forward->call = hosted_request(serve_flags.shared, forward->server, json_string_value(request->method),
				       forward->params, 0, &handlers, forward, &error);
	request->forwarded = forward->call != NULL;
	if (!forward->call)
		on_answered(forward, NULL, error);
}

static void on_saved(void *user, json_t *output, const GError *failure)
{
	struct forward *forward = user;
	g_autoptr(GError) error = NULL;
	g_autofree char *id = box_checkpoint_id(output, failure, &error);
	g_autofree char *gaps = box_checkpoint_gaps(output);

	if (gaps)
		box_warn("%s", gaps);
	forward->save = NULL;
	forward->request->checkpoint = json_string(id);
	if (id)
		send_on(forward);
	else
		on_answered(forward, NULL, error);
}

static void cancel(struct request *request)
{
	struct forward *forward = request->work;

	g_clear_pointer(&forward->save, box_child_cancel);
	g_clear_pointer(&forward->call, hosted_cancel);
	forward_free(forward);
}

void forward_request(struct request *request, const char *server, json_t *params)
{
	struct forward *forward = g_new(struct forward, 1);
	g_autoptr(GError) error = NULL;

	*forward = (struct forward){ .request = request, .server = g_strdup(server), .params = params };
	request->work = forward;
	request->cancel = cancel;
	/* A server may share the workspace, and its word on which tools only read is not to be trusted. */
	if (!calls_tool(request) || !offer_sandbox()->checkpoint || !offer_sandbox()->workspace)
		send_on(forward);
	else if (!(forward->save = box_checkpoint_start(offer_sandbox(), on_saved, forward, &error)))
		on_answered(forward, NULL, error);
}
