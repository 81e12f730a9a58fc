#include "box-mcp/serve/protocol.h"

#include "box-mcp/serve/abilities.h"
#include "box-mcp/serve/dialogue.h"
#include "box-mcp/serve/named.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/options.h"
#include "box-mcp/serve/resources.h"
#include "box-mcp/serve/skills.h"
#include "box-mcp/serve/subscribe.h"
#include "box-mcp/serve/tools.h"
#include "box-mcp/servers/instructions.h"
#include "common/base/json.h"

enum {
	MAX_BATCH = 32
};

static json_t *instructions(void)
{
	g_autoptr(GString) text =
		g_string_new("Commands run in a sandbox, and share the files in /workspace with the file tools.");
	json_auto_t *servers = serve_registry(NULL);
	const char *name;
	json_t *server;

	if (!offer_withholds_own("activate"))
		g_string_append(text,
				" The description of the tool `activate` lists the skills: activate one that fits a "
				"task before you start on it.");
	json_object_foreach (servers, name, server)
		if (!offer_withholds_rest(name, server))
			instructions_append(text, name, serve_flags.shared->tenant);
	return box_json_text(text->str);
}

static json_t *describe_server(void)
{
	return json_pack("{s{s{sb} s{} s{sb} s{sb sb} s{} s{s{}}} so}", "capabilities", "prompts", "listChanged", true,
			 "completions", "tools", "listChanged", true, "resources", "listChanged", true, "subscribe",
			 true, "logging", "extensions", MCP_META_PREFIX "skills", "instructions", instructions());
}

static void initialize(struct request *request)
{
	const char *wanted = box_json_string(request->params, "protocolVersion");

	if (!wanted) {
		request_fail(request, RPC_INVALID_PARAMS, "initialize needs a protocolVersion");
		return;
	}
	json_t *result = describe_server();

	request->peer->abilities = abilities_read(json_object_get(request->params, "capabilities"));
	json_object_set_new(result, "protocolVersion",
			    json_string(mcp_is_legacy_version(wanted) ? wanted : MCP_LEGACY_VERSION));
	json_object_set_new(result, "serverInfo", mcp_implementation());
	request_succeed(request, result);
}

static void discover(struct request *request)
{
	json_t *result = describe_server();

	json_object_set_new(result, "supportedVersions", box_json_from_strv((char *const *)mcp_versions));
	request_succeed(request, result);
}

static void ping(struct request *request)
{
	request_succeed(request, json_object());
}

static void complete(struct request *request)
{
	const char *type = box_json_string(json_object_get(request->params, "ref"), "type");

	if (g_strcmp0(type, "ref/prompt") == 0)
		named_complete(request);
	else if (g_strcmp0(type, "ref/resource") == 0)
		resources_complete(request);
	else
		request_fail(request, RPC_INVALID_PARAMS, "the type of the ref must be ref/prompt or ref/resource");
}

enum {
	OLDER_ONLY = 1,
	MODERN_ONLY = 2,
	CACHEABLE = 4,
	ONE_PAGE = 8,
};

static const struct method {
	const char *name;
	void (*serve)(struct request *request);
	unsigned traits;
} methods[] = {
	{ "initialize", initialize, OLDER_ONLY },
	{ "ping", ping, OLDER_ONLY },
	{ "server/discover", discover, MODERN_ONLY | CACHEABLE },
	{ "subscriptions/listen", subscribe_listen, MODERN_ONLY },
	{ "resources/subscribe", subscribe_resource, OLDER_ONLY },
	{ "resources/unsubscribe", unsubscribe_resource, OLDER_ONLY },
	{ "logging/setLevel", subscribe_log, OLDER_ONLY },
	{ "tools/list", tools_list, CACHEABLE | ONE_PAGE },
	{ "tools/call", tools_call, 0 },
	{ "skills/list", skills_list, CACHEABLE },
	{ "skills/get", skills_get, CACHEABLE },
	{ "resources/list", resources_list, CACHEABLE | ONE_PAGE },
	{ "resources/templates/list", resources_list_templates, CACHEABLE | ONE_PAGE },
	{ "resources/read", resources_read, CACHEABLE },
	{ "prompts/list", named_list_prompts, CACHEABLE | ONE_PAGE },
	{ "prompts/get", named_get_prompt, 0 },
	{ "completion/complete", complete, 0 },
};

static const struct method *find_method(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
		if (g_str_equal(name, methods[i].name))
			return &methods[i];
	return NULL;
}

static json_t *refuse_large(const char *bytes, size_t length, const GError *cause)
{
	struct box_json_skim skim = { 0 };

	box_json_skim_add(&skim, bytes, length);
	json_auto_t *message = box_json_skim_parse(&skim);
	json_t *id = json_object_get(message, "id");

	return error_response(json_is_string(id) || json_is_number(id) ? id : NULL, RPC_INVALID_REQUEST,
			      "the message is too large: %s", cause->message);
}

json_t *protocol_parse(const char *bytes, size_t length, json_t **refusal)
{
	g_autoptr(GError) cause = NULL;
	json_t *message = rpc_parse(bytes, length, &cause);

	if (box_error_is(cause, BOX_TOO_LARGE))
		*refusal = refuse_large(bytes, length, cause);
	else if (!message)
		*refusal = error_response(NULL, RPC_PARSE_ERROR, "the message is not valid JSON: %s", cause->message);
	return message;
}

static json_t *meta_of(const json_t *message)
{
	return json_object_get(json_object_get(message, "params"), "_meta");
}

const char *protocol_version_of(const json_t *message)
{
	return box_json_string(meta_of(message), MCP_META_VERSION);
}

json_t *protocol_check_version(json_t *id, const char *version)
{
	if (g_strv_contains(mcp_versions, version))
		return NULL;
	json_t *response =
		error_response(id, RPC_UNSUPPORTED_VERSION, "box does not speak version %.100s of MCP", version);

	json_object_set_new(json_object_get(response, "error"), "data",
			    json_pack("{so so}", "supported", box_json_from_strv((char *const *)mcp_versions),
				      "requested", box_json_text(version)));
	return response;
}

static json_t *check_meta(const json_t *message, bool modern)
{
	const struct method *method = find_method(box_json_string(message, "method"));
	json_t *id = json_object_get(message, "id"), *meta = meta_of(message);
	json_t *capabilities = json_object_get(meta, MCP_META_CAPABILITIES);
	const char *version = protocol_version_of(message);

	if (!modern && !capabilities && !json_object_get(meta, MCP_META_VERSION) &&
	    !(method && method->traits & MODERN_ONLY))
		return NULL;
	if (version && !g_strv_contains(mcp_versions, version))
		return protocol_check_version(id, version);
	if (!version || !json_is_object(capabilities))
		return error_response(id, RPC_INVALID_PARAMS, "params._meta needs %s",
				      version ? MCP_META_CAPABILITIES : MCP_META_VERSION);
	return NULL;
}

static bool is_response(const json_t *message)
{
	return !json_object_get(message, "method") &&
	       (json_object_get(message, "result") || json_object_get(message, "error"));
}

json_t *protocol_check_message(const json_t *message, bool modern)
{
	json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");

	/* To answer a stray response could start an endless exchange of errors. */
	if (is_response(message))
		return NULL;
	if (id && !json_is_string(id) && !json_is_number(id))
		return error_response(NULL, RPC_INVALID_REQUEST, "a request's id must be a string or a number");
	if (g_strcmp0(box_json_string(message, "jsonrpc"), "2.0") != 0 || !box_json_string(message, "method"))
		return error_response(id, RPC_INVALID_REQUEST,
				      "a request is an object with \"jsonrpc\": \"2.0\" and the name of a \"method\"");
	if (id && params && !json_is_object(params) && !json_is_null(params))
		return error_response(id, json_is_array(params) ? RPC_INVALID_PARAMS : RPC_INVALID_REQUEST,
				      "params must be an object");
	return id ? check_meta(message, modern) : NULL;
}

static void serve_request(struct peer *peer, struct batch *batch, const json_t *message)
{
	const char *name = box_json_string(message, "method"), *version = protocol_version_of(message);
	const struct method *method = find_method(name);
	struct request *request = request_new(peer, batch, message, version && !mcp_is_legacy_version(version));

	if (!request) {
		peer_answer(peer, batch,
			    error_response(json_object_get(message, "id"), RPC_INTERNAL_ERROR,
					   "%d requests are in progress, which is the limit", MAX_REQUESTS));
	} else if (!method || method->traits & (request->modern ? OLDER_ONLY : MODERN_ONLY)) {
		request_fail(request, RPC_METHOD_NOT_FOUND, "there is no method \"%.100s\"%s", name,
			     method ? " in this version of MCP" : "");
	} else if (method->traits & ONE_PAGE && json_string_length(json_object_get(request->params, "cursor"))) {
		request_fail(request, RPC_INVALID_PARAMS, "unknown cursor: %s has one page", name);
	} else {
		request->cacheable = method->traits & CACHEABLE;
		method->serve(request);
	}
}

static void receive_one(struct peer *peer, struct batch *batch, const json_t *message)
{
	json_t *refusal = protocol_check_message(message, false);
	const char *method = refusal ? NULL : box_json_string(message, "method");

	if (method && json_object_get(message, "id")) {
		serve_request(peer, batch, message);
		return;
	}
	if (is_response(message))
		dialogue_take_response(peer, message);
	if (g_strcmp0(method, "notifications/cancelled") == 0)
		requests_cancel_id(peer, json_object_get(json_object_get(message, "params"), "requestId"));
	peer_answer(peer, batch, refusal);
}

/* Only 2025-03-26 has batches, but a server must take them then. */
void protocol_receive(struct peer *peer, const json_t *message)
{
	size_t count = json_array_size(message);

	if (count == 0) {
		receive_one(peer, NULL, message);
	} else if (count > MAX_BATCH) {
		peer_answer(peer, NULL,
			    error_response(NULL, RPC_INVALID_REQUEST, "a batch holds at most %d messages", MAX_BATCH));
	} else {
		struct batch *batch = batch_new(count);

		for (size_t i = 0; i < count; i++)
			receive_one(peer, batch, json_array_get(message, i));
	}
}
