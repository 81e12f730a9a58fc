#include "box-mcp/serve/http/headers.h"

#include "box-mcp/serve/protocol.h"
#include "common/base/json.h"

/* A name that a header cannot hold comes as =?base64?...?=. */
static bool is_encoding_of(const char *header, const char *value)
{
	g_autofree char *base64 = g_base64_encode((const guchar *)value, strlen(value));
	g_autofree char *encoded = g_strconcat("=?base64?", base64, "?=", NULL);

	return g_str_equal(header, encoded);
}

static json_t *compare(const struct box_http *http, json_t *id, const char *name, const char *value)
{
	g_autofree char *header = box_http_header(http, name);

	if (!header)
		return error_response(id, RPC_HEADER_MISMATCH, "the header %s is missing", name);
	if (g_str_equal(header, value) || (g_str_equal(name, "mcp-name") && is_encoding_of(header, value)))
		return NULL;
	return error_response(id, RPC_HEADER_MISMATCH, "the header %s says \"%.200s\", but the body says \"%.200s\"",
			      name, header, value);
}

static json_t *compare_routing(const struct box_http *http, json_t *id, const json_t *message)
{
	const char *method = box_json_string(message, "method"), *name = NULL;
	const json_t *params = json_object_get(message, "params");
	json_t *refusal = compare(http, id, "mcp-method", method);

	if (g_str_equal(method, "tools/call") || g_str_equal(method, "prompts/get"))
		name = box_json_string(params, "name");
	else if (g_str_equal(method, "resources/read"))
		name = box_json_string(params, "uri");
	return refusal || !name ? refusal : compare(http, id, "mcp-name", name);
}

/* Headers cannot speak for several requests, so the newer era has no batches. */
static json_t *check_batch(const json_t *batch, bool modern)
{
	const json_t *message;
	size_t i;

	json_array_foreach (batch, i, message)
		if (modern || protocol_version_of(message))
			return error_response(NULL, RPC_INVALID_REQUEST, "this version of MCP has no batches");
	return NULL;
}

json_t *headers_check(const struct box_http *http, const json_t *message, bool *modern)
{
	g_autofree char *header = box_http_header(http, "mcp-protocol-version");
	const char *method = box_json_string(message, "method"), *version = protocol_version_of(message);
	json_t *id = json_object_get(message, "id"), *refusal = NULL;

	/* There the older era has yet to agree on a version. */
	if (!version && g_strcmp0(method, "initialize") == 0)
		g_clear_pointer(&header, g_free);
	*modern = header && !mcp_is_legacy_version(header);
	if (id && version)
		refusal = compare(http, id, "mcp-protocol-version", version);
	if (!refusal && header)
		refusal = protocol_check_version(id, header);
	if (!refusal)
		refusal = json_array_size(message) ? check_batch(message, *modern)
						   : protocol_check_message(message, *modern);
	return refusal || !*modern || !id || !method ? refusal : compare_routing(http, id, message);
}
