#include "box-mcp/rpc/rpc.h"

#include "common/base/json.h"

const char *const mcp_versions[] = {
	MCP_MODERN_VERSION, MCP_LEGACY_VERSION, "2025-06-18", "2025-03-26", "2024-11-05", NULL,
};

json_t *rpc_request(json_t *id, const char *method, json_t *params)
{
	return json_pack("{ss sO ss so*}", "jsonrpc", "2.0", "id", id, "method", method, "params", params);
}

json_t *rpc_notification(const char *method, json_t *params)
{
	return json_pack("{ss ss so*}", "jsonrpc", "2.0", "method", method, "params", params);
}

json_t *rpc_result(json_t *id, json_t *result)
{
	return json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *rpc_error(json_t *id, enum rpc_code code, const char *message, json_t *data)
{
	return json_pack("{ss sO? s{si so so*}}", "jsonrpc", "2.0", "id", id, "error", "code", code, "message",
			 box_json_text(message), "data", data);
}

bool mcp_is_legacy_version(const char *version)
{
	return version && g_strv_contains(mcp_versions + 1, version);
}

const char *mcp_list_member(const char *method)
{
	static const char *const lists[][2] = {
		{ "tools/list", "tools" },
		{ "prompts/list", "prompts" },
		{ "resources/list", "resources" },
		{ "resources/templates/list", "resourceTemplates" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		if (g_strcmp0(method, lists[i][0]) == 0)
			return lists[i][1];
	return NULL;
}

bool mcp_requires_input(const json_t *result)
{
	return g_strcmp0(box_json_string(result, "resultType"), MCP_INPUT_REQUIRED) == 0;
}

json_t *mcp_implementation(void)
{
	return json_pack("{ss ss}", "name", "box", "version", BOX_VERSION);
}

json_t *mcp_meta(const json_t *object, const char *key)
{
	return json_object_get(json_object_get(object, "_meta"), key);
}

/* The "_meta" is replaced and not changed, since a shallow copy of the object shares it. */
void mcp_set_meta(json_t *object, const char *key, json_t *value)
{
	json_t *old = json_object_get(object, "_meta");
	json_auto_t *meta = json_is_object(old) ? json_copy(old) : json_object();

	if (value)
		json_object_set_new(meta, key, value);
	else
		json_object_del(meta, key);
	if (json_object_size(meta) > 0)
		json_object_set(object, "_meta", meta);
	else
		json_object_del(object, "_meta");
}

bool mcp_needs_task(const json_t *tool)
{
	return g_strcmp0(box_json_string(json_object_get(tool, "execution"), "taskSupport"), "required") == 0;
}
