#include "box-mcp/serve/named.h"

#include "box-mcp/serve/forward.h"
#include "box-mcp/serve/links.h"
#include "box-mcp/serve/listings.h"
#include "box-mcp/serve/names.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/options.h"
#include "common/base/json.h"
#include "common/tools/filter.h"

static void pass_on(struct request *request, enum list_kind kind, bool listed);

static void retry_tool(struct request *request)
{
	pass_on(request, LIST_TOOLS, true);
}

static void retry_prompt(struct request *request)
{
	pass_on(request, LIST_PROMPTS, true);
}

static bool completes(const struct request *request)
{
	return g_str_equal(json_string_value(request->method), "completion/complete");
}

static json_t *params_for(const struct request *request, enum list_kind kind, const char *server, const char *own)
{
	json_t *arguments = json_object_get(request->params, "arguments");

	if (completes(request))
		return forward_completion_params(request, "name", own);
	return json_pack("{ss so* so}", "name", own, "task",
			 kind == LIST_TOOLS && listings_needs_task(server, own) ? json_object() : NULL, "arguments",
			 rpc_payload_is_object(arguments) ? links_restore(arguments, server) : json_object());
}

static const char *withholds(enum list_kind kind, json_t *servers, const char *server, const char *own)
{
	const json_t *entry = json_object_get(servers, server);

	return kind == LIST_TOOLS ? offer_withholds_hosted(server, entry, own) : offer_withholds_rest(server, entry);
}

static void pass_on(struct request *request, enum list_kind kind, bool listed)
{
	const char *noun = kind == LIST_TOOLS ? "tool" : "prompt";
	const char *offered =
		box_json_string(completes(request) ? json_object_get(request->params, "ref") : request->params, "name")
			?: "";
	const char *separator = strstr(offered, BOX_TOOL_SEPARATOR);
	g_autoptr(GError) error = NULL;
	json_auto_t *servers = separator ? serve_registry(&error) : NULL;
	const char *server = names_find_server(servers, offered);

	if (error) {
		forward_fail(request, error);
		return;
	}
	if (!server) {
		request_fail(request, RPC_INVALID_PARAMS, "there is no %s \"%.200s\"; %ss/list has them all", noun,
			     offered, noun);
		return;
	}
	const char *known = box_json_string(listings_names(kind, server), offered);
	const char *own = known ?: separator + strlen(BOX_TOOL_SEPARATOR),
		   *reason = withholds(kind, servers, server, own);

	if (!known && !listed && names_may_be_short(offered, server))
		listings_refresh(request, kind, server, kind == LIST_TOOLS ? retry_tool : retry_prompt);
	else if (reason)
		request_fail(request, RPC_INVALID_PARAMS, "the %s \"%.200s\" is not on offer: %s", noun, offered,
			     reason);
	else
		forward_request(request, server, params_for(request, kind, server, own));
}

void named_call_tool(struct request *request)
{
	pass_on(request, LIST_TOOLS, false);
}

static void answer_prompts(struct request *request)
{
	listings_answer(request, LIST_PROMPTS, json_array());
}

void named_list_prompts(struct request *request)
{
	listings_refresh(request, LIST_PROMPTS, NULL, answer_prompts);
}

void named_get_prompt(struct request *request)
{
	json_t *arguments = json_object_get(request->params, "arguments");

	if (arguments && !rpc_payload_is_object(arguments) && !json_is_null(arguments))
		request_fail(request, RPC_INVALID_PARAMS, "a prompt's arguments must be an object");
	else
		pass_on(request, LIST_PROMPTS, false);
}

void named_complete(struct request *request)
{
	pass_on(request, LIST_PROMPTS, false);
}
