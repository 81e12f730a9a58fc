#include "box-mcp/serve/forward.h"

#include "box-mcp/serve/dialogue.h"
#include "box-mcp/serve/links.h"
#include "box-mcp/serve/listeners.h"
#include "box-mcp/serve/offer.h"
#include "common/base/json.h"
#include "common/workspace/checkpoint.h"

struct forward {
	struct request *request;
	char *server;
	json_t *params;
	struct box_child *save;
	struct dialogue *call;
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

static void on_message(void *user, json_t *params)
{
	const struct forward *forward = user;

	peer_notify(forward->request->peer, "notifications/message", params);
}

static void on_progress(void *user, json_t *params)
{
	const struct forward *forward = user;

	peer_notify(forward->request->peer, "notifications/progress", params);
}

/* Whether the client named a resource as box offers it, and so expects such URIs back. */
static bool renamed_uri(const struct forward *forward)
{
	const json_t *own = json_object_get(forward->params, "uri");

	return own && !json_equal(own, json_object_get(forward->request->params, "uri"));
}

static void pass_result(const struct forward *forward, json_t *result, bool has_resources)
{
	struct request *request = forward->request;
	json_t *contents = renamed_uri(forward) ? json_object_get(result, "contents") : NULL, *each;
	size_t i;

	json_array_foreach (contents, i, each)
		links_offer_uri(each, forward->server);
	if (has_resources)
		links_offer(result, forward->server);
	if (!request->modern && !rpc_payload_is_object(json_object_get(result, "structuredContent")))
		json_object_del(result, "structuredContent");
	if (request->checkpoint)
		mcp_set_meta(result, MCP_META_CHECKPOINT, json_incref(request->checkpoint));
	request_succeed(request, json_copy(result));
}

static void pass_refusal(const struct forward *forward, json_t *refusal)
{
	struct request *request = forward->request;
	json_t *data = json_object_get(refusal, "data");
	json_int_t code = box_json_int(refusal, "code");

	/* box declares completions for all its servers. */
	if (code == RPC_METHOD_NOT_FOUND && json_object_get(forward->params, "ref")) {
		request_succeed(request, forward_no_completions());
		return;
	}
	/* The eras have different codes for a resource that is not there. */
	if (json_object_get(forward->params, "uri") &&
	    (code == RPC_LEGACY_RESOURCE_NOT_FOUND || (code == RPC_INVALID_PARAMS && json_object_get(data, "uri"))))
		json_object_set_new(refusal, "code",
				    json_integer(request->modern ? RPC_INVALID_PARAMS : RPC_LEGACY_RESOURCE_NOT_FOUND));
	if (renamed_uri(forward))
		links_offer_uri(data, forward->server);
	request_respond(request, json_pack("{ss sO sO}", "jsonrpc", "2.0", "id", request->id, "error", refusal));
}

static void on_answered(void *user, json_t *response, const GError *error)
{
	struct forward *forward = user;
	json_t *result = json_object_get(response, "result");

	if (error)
		forward_fail(forward->request, error);
	else if (result)
		pass_result(forward, result, box_json_bool(response, HOSTED_HAS_RESOURCES));
	else
		pass_refusal(forward, json_object_get(response, "error"));
	forward_free(forward);
}

static void send_on(struct forward *forward)
{
	static const struct hosted_handlers handlers = { .progress = on_progress,
							 .message = on_message,
							 .finished = on_answered };
	struct request *request = forward->request;
	g_autoptr(GError) error = NULL;

	mcp_set_meta(forward->params, "progressToken", json_incref(mcp_meta(request->params, "progressToken")));
	mcp_set_meta(forward->params, MCP_META_CHECKPOINT, json_incref(request->checkpoint));
	listeners_stamp(request, forward->params);
	forward->call = dialogue_start(request, forward->server, forward->params, &handlers, forward, &error);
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
	g_clear_pointer(&forward->call, dialogue_cancel);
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
	if (!calls_tool(request) || dialogue_resumes(request) || !offer_sandbox()->checkpoint ||
	    !offer_sandbox()->workspace)
		send_on(forward);
	else if (!(forward->save = box_checkpoint_start(offer_sandbox(), on_saved, forward, &error)))
		on_answered(forward, NULL, error);
}

json_t *forward_completion_params(const struct request *request, const char *key, const char *own)
{
	json_t *params = request->params;

	return json_pack("{s{sO ss} sO* sO*}", "ref", "type", json_object_get(json_object_get(params, "ref"), "type"),
			 key, own, "argument", json_object_get(params, "argument"), "context",
			 json_object_get(params, "context"));
}

json_t *forward_no_completions(void)
{
	return json_pack("{s{s[]}}", "completion", "values");
}
