/*
 * Finds the server's era. Silence on server/discover may mean an older server or a slow start, so "initialize" follows
 * down the same pipe, and the process is left running. Once that is sent its answer decides, because it ties a server
 * of both eras to the older.
 */
#include "box-mcp/host/log.h"
#include "box-mcp/host/supervisor.h"
#include "box-mcp/rpc.h"
#include "common/base/json.h"

enum {
	PATIENCE_MS = 2000 /* with one of the two requests */
};

static struct {
	guint timer;
	bool probing, initializing, modern;
	char *refusal; /* of "initialize" */
} talk;

void handshake_cancel(void)
{
	g_clear_handle_id(&talk.timer, g_source_remove);
	g_clear_pointer(&talk.refusal, g_free);
	talk.probing = talk.initializing = talk.modern = false;
}

void handshake_stamp(json_t *params, const char *version)
{
	bool modern = !mcp_is_legacy_version(version);

	mcp_set_meta(params, MCP_META_VERSION, modern ? json_string(version) : NULL);
	mcp_set_meta(params, MCP_META_CAPABILITIES, modern ? json_object() : NULL);
	mcp_set_meta(params, MCP_META_CLIENT_INFO, modern ? mcp_implementation() : NULL);
}

static void ask(int number, const char *method, json_t *params)
{
	json_auto_t *id = json_integer(number);

	input_send(rpc_request(id, method, params));
}

static void initialize(void)
{
	g_clear_handle_id(&talk.timer, g_source_remove);
	talk.initializing = true;
	ask(INITIALIZE_ID, "initialize",
	    json_pack("{ss s{} so}", "protocolVersion", MCP_LEGACY_VERSION, "capabilities", "clientInfo",
		      mcp_implementation()));
}

static void decide(void)
{
	g_autofree char *refusal = g_steal_pointer(&talk.refusal);

	if (talk.modern)
		life_handshake_done(MCP_MODERN_VERSION);
	else if (refusal)
		life_handshake_failed(refusal);
	else if (!talk.initializing)
		initialize();
}

static gboolean on_silence(void *user G_GNUC_UNUSED)
{
	talk.timer = 0;
	decide();
	return G_SOURCE_REMOVE;
}

static void wait_briefly(void)
{
	g_clear_handle_id(&talk.timer, g_source_remove);
	talk.timer = g_timeout_add(PATIENCE_MS, on_silence, NULL);
}

void handshake_begin(bool probe)
{
	if (!probe) {
		initialize();
		return;
	}
	json_t *params = json_object();

	handshake_stamp(params, MCP_MODERN_VERSION);
	talk.probing = true;
	ask(DISCOVER_ID, "server/discover", params);
	wait_briefly();
}

static void refuse(const char *what, const json_t *answer)
{
	g_autofree char *text = answer ? box_json_dump(answer) : g_strdup("none");
	g_autofree char *clean = log_clean(text, strlen(text));

	talk.refusal = g_strconcat(what, ": ", clean, NULL);
}

static bool take_initialize(const json_t *response)
{
	const json_t *result = json_object_get(response, "result");
	const char *version = box_json_string(result, "protocolVersion");

	talk.initializing = false;
	if (mcp_is_legacy_version(version)) {
		input_send(rpc_notification("notifications/initialized", NULL));
		life_handshake_done(version);
		return true;
	}
	if (result)
		refuse("wants a protocol version that box does not speak", json_object_get(result, "protocolVersion"));
	else
		refuse("refused the handshake", json_object_get(response, "error"));
	return false;
}

void handshake_take(gint64 id, const json_t *response)
{
	if (id == DISCOVER_ID && talk.probing) {
		talk.probing = false;
		talk.modern = box_json_contains(
			json_object_get(json_object_get(response, "result"), "supportedVersions"), MCP_MODERN_VERSION);
	} else if (id != INITIALIZE_ID || !talk.initializing || take_initialize(response)) {
		return;
	}
	if (talk.probing || talk.initializing)
		wait_briefly();
	else
		decide();
}
