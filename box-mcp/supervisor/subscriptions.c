#include "box-mcp/supervisor/subscriptions.h"

#include "box-mcp/rpc/log-level.h"
#include "box-mcp/supervisor/handshake.h"
#include "box-mcp/supervisor/input.h"
#include "box-mcp/supervisor/state.h"
#include "common/base/json.h"

enum {
	AFTER_END_MS = 1000,
	AFTER_REFUSAL_MS = 30000,
	PATIENCE_MS = 10000, /* with a server that does not acknowledge a stream */
};

static json_t *subscribed; /* the URIs, as keys */
static gint64 changed_at;
static int server_level = LEVEL_NONE;

/* The newer era has one stream for everything. It is replaced to change it, and kept until the next is acknowledged. */
static gint64 stream, next_stream;
static guint reopening;

/* A client has been told that it is subscribed, so a request must not reach the server before the stream does. */
static struct {
	bool made, unsent;
	guint timer; /* while requests are held back */
	void (*resume)(void);
} promise;

/* No client waits for the answer. Returns the id, which is negative. */
static gint64 ask(const char *method, json_t *params)
{
	static gint64 last_id;
	json_auto_t *id = json_integer(--last_id);

	handshake_stamp(params, supervisor.version);
	input_send(rpc_request(id, method, params));
	return last_id;
}

static bool declares(const char *capability, const char *feature)
{
	return box_json_bool(json_object_get(supervisor.capabilities, capability), feature);
}

static void close_stream(gint64 *id)
{
	if (*id)
		input_send(
			rpc_notification("notifications/cancelled", json_pack("{sI}", "requestId", (json_int_t)*id)));
	*id = 0;
}

static json_t *make_filter(void)
{
	static const char *const lists[][2] = {
		{ "tools", "toolsListChanged" },
		{ "prompts", "promptsListChanged" },
		{ "resources", "resourcesListChanged" },
	};
	json_auto_t *uris = json_array();
	json_t *filter = json_object(), *unused;
	const char *uri;

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		if (declares(lists[i][0], "listChanged"))
			json_object_set_new(filter, lists[i][1], json_true());
	json_object_foreach (subscribed, uri, unused)
		json_array_append_new(uris, json_string(uri));
	if (json_array_size(uris) > 0)
		json_object_set(filter, "resourceSubscriptions", uris);
	return filter;
}

static void replace_stream(void)
{
	json_auto_t *filter = make_filter();

	g_clear_handle_id(&reopening, g_source_remove);
	close_stream(&next_stream);
	promise.unsent = false;
	if (subscribed && json_object_size(filter) > 0)
		next_stream = ask("subscriptions/listen", json_pack("{sO}", "notifications", filter));
	else
		close_stream(&stream);
}

static void ask_for_each(const char *method, json_t *uris, const json_t *except)
{
	const char *uri;
	json_t *unused;

	json_object_foreach (uris, uri, unused) {
		if (json_object_get(except, uri))
			continue;
		ask(method, json_pack("{ss}", "uri", uri));
		changed_at = g_get_monotonic_time();
	}
}

void subscriptions_set(json_t *uris)
{
	json_auto_t *before = subscribed;

	subscribed = uris;
	if (!declares("resources", "subscribe"))
		json_object_clear(uris);
	if (mcp_is_legacy_version(supervisor.version)) {
		ask_for_each("resources/subscribe", uris, before);
		ask_for_each("resources/unsubscribe", before, uris);
	} else if (promise.unsent || !json_equal(before, uris)) {
		replace_stream();
	}
}

bool subscriptions_just_changed(void)
{
	return changed_at && g_get_monotonic_time() - changed_at < G_TIME_SPAN_SECOND;
}

/* Never above "info", which is what a client gets that has named no level. */
void subscriptions_want_level(int level)
{
	if (level == LEVEL_NONE || MIN(level, LEVEL_INFO) >= server_level ||
	    !mcp_is_legacy_version(supervisor.version) || !json_object_get(supervisor.capabilities, "logging"))
		return;
	server_level = MIN(level, LEVEL_INFO);
	ask("logging/setLevel", json_pack("{ss}", "level", level_name(server_level)));
}

void subscriptions_forget(void)
{
	g_clear_pointer(&subscribed, json_decref);
	g_clear_handle_id(&reopening, g_source_remove);
	g_clear_handle_id(&promise.timer, g_source_remove);
	promise.made = promise.unsent = false;
	stream = next_stream = 0;
	server_level = LEVEL_NONE;
}

const char *subscriptions_answer(const char *uri)
{
	if (!uri || !declares("resources", "subscribe"))
		return "{\"error\":{\"code\":-32602,\"message\":\"its server offers no subscriptions\"}}";
	bool is_new = !json_object_get(subscribed, uri);

	subscribed = subscribed ?: json_object();
	json_object_set_new(subscribed, uri, json_true());
	if (mcp_is_legacy_version(supervisor.version))
		return NULL;
	/* The stream is replaced later, since a client may name a thousand URIs, one by one. */
	promise.made = true;
	promise.unsent |= is_new;
	return "{\"result\":{}}";
}

static gboolean end_holding(void *user G_GNUC_UNUSED)
{
	g_clear_handle_id(&promise.timer, g_source_remove);
	promise.made = promise.unsent;
	promise.resume();
	return G_SOURCE_REMOVE;
}

bool subscriptions_settled(void (*resume)(void))
{
	if (promise.unsent)
		replace_stream();
	promise.made = promise.made && next_stream;
	promise.resume = resume;
	if (promise.made && !promise.timer)
		promise.timer = g_timeout_add(PATIENCE_MS, end_holding, NULL);
	return !promise.made;
}

static void stop_awaiting_stream(void)
{
	next_stream = 0;
	if (promise.timer)
		end_holding(NULL);
}

static gboolean reopen(void *user G_GNUC_UNUSED)
{
	reopening = 0;
	if (supervisor.state == SERVER_RUNNING)
		replace_stream();
	return G_SOURCE_REMOVE;
}

void subscriptions_ended(gint64 id)
{
	if (id == 0 || (id != stream && id != next_stream))
		return;
	g_clear_handle_id(&reopening, g_source_remove);
	reopening = g_timeout_add(id == stream ? AFTER_END_MS : AFTER_REFUSAL_MS, reopen, NULL);
	if (id == stream)
		stream = 0;
	else
		stop_awaiting_stream();
}

bool subscriptions_take(const char *method, const json_t *params)
{
	gint64 id = json_integer_value(mcp_meta(params, MCP_META_PREFIX "subscriptionId"));

	if (g_str_equal(method, "notifications/cancelled"))
		subscriptions_ended(box_json_int(params, "requestId"));
	if (g_str_equal(method, "notifications/subscriptions/acknowledged") && id && id == next_stream) {
		close_stream(&stream);
		stream = id;
		stop_awaiting_stream();
	}
	return (!id || id == stream) &&
	       (g_str_has_suffix(method, "/list_changed") || g_str_equal(method, "notifications/resources/updated"));
}
