#include "box-mcp/supervisor/handshake.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/servers/instructions.h"
#include "box-mcp/servers/remote.h"
#include "box-mcp/supervisor/input.h"
#include "box-mcp/supervisor/log.h"
#include "box-mcp/supervisor/state.h"
#include "common/base/json.h"

enum {
	PATIENCE_MS = 2000,         /* with one of the two requests */
	REMOTE_PATIENCE_MS = 20000, /* over HTTP a request gets some reply, so silence is only slowness */
};

static struct {
	void (*agreed)(const char *version), (*failed)(const char *reason);
	guint timer;
	bool probing, initializing, modern;
	char *refusal; /* of "initialize" */
} handshake;

void handshake_cancel(void)
{
	g_clear_handle_id(&handshake.timer, g_source_remove);
	g_clear_pointer(&handshake.refusal, g_free);
	handshake.probing = handshake.initializing = handshake.modern = false;
}

void handshake_stamp(json_t *params, const char *version)
{
	bool modern = !mcp_is_legacy_version(version);

	mcp_set_meta(params, MCP_META_VERSION, modern ? json_string(version) : NULL);
	if (!modern || !mcp_meta(params, MCP_META_CAPABILITIES))
		mcp_set_meta(params, MCP_META_CAPABILITIES, modern ? json_object() : NULL);
	mcp_set_meta(params, MCP_META_CLIENT_INFO, modern ? mcp_implementation() : NULL);
}

static void ask(int number, const char *method, json_t *params)
{
	json_auto_t *id = json_integer(number);

	input_send(rpc_request(id, method, params));
}

/* It is made once for all clients, so it claims what some may answer. A question that one cannot is refused. */
static void initialize(void)
{
	g_clear_handle_id(&handshake.timer, g_source_remove);
	handshake.initializing = true;
	ask(INITIALIZE_ID, "initialize",
	    json_pack("{ss s{s{sb} s{} s{s{} s{}}} so}", "protocolVersion", MCP_LEGACY_VERSION, "capabilities", "roots",
		      "listChanged", true, "sampling", "elicitation", "form", "url", "clientInfo",
		      mcp_implementation()));
}

static void decide(void)
{
	g_autofree char *refusal = g_steal_pointer(&handshake.refusal);

	if (handshake.modern)
		handshake.agreed(MCP_MODERN_VERSION);
	else if (refusal)
		handshake.failed(refusal);
	else if (!handshake.initializing)
		initialize();
}

static gboolean on_silence(void *user G_GNUC_UNUSED)
{
	handshake.timer = 0;
	decide();
	return G_SOURCE_REMOVE;
}

static void wait_briefly(void)
{
	g_clear_handle_id(&handshake.timer, g_source_remove);
	handshake.timer =
		g_timeout_add(remote_is(supervisor.server) ? REMOTE_PATIENCE_MS : PATIENCE_MS, on_silence, NULL);
}

void handshake_begin(bool probe, void (*agreed)(const char *version), void (*failed)(const char *reason))
{
	handshake.agreed = agreed;
	handshake.failed = failed;
	if (!probe) {
		initialize();
		return;
	}
	json_t *params = json_object();

	handshake_stamp(params, MCP_MODERN_VERSION);
	handshake.probing = true;
	ask(DISCOVER_ID, "server/discover", params);
	wait_briefly();
}

static void refuse(const char *what, const json_t *answer)
{
	g_autofree char *text = answer ? box_json_dump(answer) : g_strdup("none");
	g_autofree char *clean = log_clean(text, strlen(text));

	handshake.refusal = g_strconcat(what, ": ", clean, NULL);
}

static void note_description(const json_t *result)
{
	g_autoptr(GError) error = NULL;

	json_decref(supervisor.capabilities);
	supervisor.capabilities = json_incref(json_object_get(result, "capabilities"));
	if (!instructions_save(supervisor.name, supervisor.tenant, box_json_string(result, "instructions"), &error))
		log_note("its instructions are not passed on: %s", error->message);
}

static bool take_initialize(const json_t *response)
{
	const json_t *result = json_object_get(response, "result");
	const char *version = box_json_string(result, "protocolVersion");

	handshake.initializing = false;
	if (mcp_is_legacy_version(version)) {
		note_description(result);
		input_send(rpc_notification("notifications/initialized", NULL));
		handshake.agreed(version);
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
	if (id == DISCOVER_ID && handshake.probing) {
		handshake.probing = false;
		handshake.modern = box_json_contains(
			json_object_get(json_object_get(response, "result"), "supportedVersions"), MCP_MODERN_VERSION);
		if (handshake.modern)
			note_description(json_object_get(response, "result"));
	} else if (id != INITIALIZE_ID || !handshake.initializing || take_initialize(response)) {
		return;
	}
	if (handshake.probing || handshake.initializing)
		wait_briefly();
	else
		decide();
}
