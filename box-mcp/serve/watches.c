#include "box-mcp/serve/watches.h"

#include "box-mcp/rpc/log-level.h"
#include "box-mcp/serve/changes.h"
#include "box-mcp/serve/listeners.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/options.h"
#include "box-mcp/supervisor/protocol.h"
#include "common/base/json.h"
#include "common/client/link.h"

enum {
	RETRY_MS = 1000 /* anyone may start a stopped server again */
};

struct watch {
	char *server;
	struct box_link *link;
	json_t *request; /* the last on this link */
	guint retry;
	bool has_run;
	bool whole; /* more than its tools is on offer */
};

static GHashTable *watches;

static void disconnect(struct watch *watch)
{
	g_clear_pointer(&watch->link, box_link_free);
	g_clear_pointer(&watch->request, json_decref);
	g_clear_handle_id(&watch->retry, g_source_remove);
}

static void watch_free(void *data)
{
	struct watch *watch = data;

	disconnect(watch);
	g_free(watch->server);
	g_free(watch);
}

static void update(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *user)
{
	struct watch *watch = value;
	json_auto_t *request = json_pack("{ss so ss*}", "op", "watch", "uris",
					 watch->whole ? listeners_uris(watch->server) : json_object(), "level",
					 level_name(listeners_level()));

	if (!watch->link || json_equal(request, watch->request))
		return;
	box_link_send_json(watch->link, BOX_FRAME_REQUEST, request);
	json_decref(watch->request);
	watch->request = json_incref(request);
}

/* A new process may have other lists and contents, and does not know to say so. */
static void take_all_as_changed(const struct watch *watch)
{
	const char *uri;
	json_t *unused;

	changes_announce(watch->whole ? ALL_CHANGED : TOOLS_CHANGED);
	json_object_foreach (json_object_get(watch->request, "uris"), uri, unused) {
		json_auto_t *params = json_pack("{ss}", "uri", uri);

		listeners_tell_update(watch->server, params);
	}
}

static bool on_frame(void *user, const struct box_frame *frame, const char *payload)
{
	struct watch *watch = user;
	json_auto_t *notification = rpc_parse(payload, frame->length, NULL);
	const char *method = box_json_string(notification, "method") ?: "";
	json_t *params = json_object_get(notification, "params");

	if (g_str_equal(method, SUPERVISOR_RUNNING)) {
		if (watch->has_run)
			take_all_as_changed(watch);
		watch->has_run = true;
	} else if (!watch->whole) {
		changes_announce(changes_list_of(method) & TOOLS_CHANGED);
	} else if (g_str_equal(method, "notifications/resources/updated")) {
		listeners_tell_update(watch->server, params);
	} else if (g_str_equal(method, "notifications/message")) {
		listeners_tell_message(params);
	} else {
		changes_announce(changes_list_of(method));
	}
	return true;
}

static gboolean on_retry(void *user);

static void on_closed(void *user, G_GNUC_UNUSED bool malformed)
{
	struct watch *watch = user;

	disconnect(watch);
	watch->retry = g_timeout_add(RETRY_MS, on_retry, watch);
}

/* Returns false if the server is no longer on offer. */
static bool try_to_connect(struct watch *watch)
{
	static const struct box_link_handlers handlers = { .frame = on_frame, .closed = on_closed };
	json_auto_t *servers = serve_registry(NULL);
	const json_t *entry = json_object_get(servers, watch->server);

	if (!entry || offer_withholds_hosted(watch->server, entry, NULL))
		return false;
	int fd = hosted_connect(serve_flags.shared, watch->server);

	if (fd >= 0) {
		disconnect(watch);
		watch->whole = !offer_withholds_rest(watch->server, entry);
		watch->link = box_link_new(fd, BOX_FROM_KEEPER, &handlers, watch);
		update(NULL, watch, NULL);
	}
	return true;
}

static gboolean on_retry(void *user)
{
	struct watch *watch = user;

	watch->retry = 0;
	if (try_to_connect(watch) && !watch->link)
		on_closed(watch, false);
	return G_SOURCE_REMOVE;
}

static void add(const char *server)
{
	if (!watches)
		return;
	struct watch *watch = g_hash_table_lookup(watches, server);

	if (!watch) {
		watch = g_new0(struct watch, 1);
		watch->server = g_strdup(server);
		g_hash_table_insert(watches, watch->server, watch);
	}
	if (!watch->link)
		try_to_connect(watch);
}

/* The supervisor takes connections in their order. If there is none yet, the request starts it, and then the server. */
struct hosted_call *watches_request(const char *server, const char *method, json_t *params,
				    const struct hosted_handlers *handlers, void *user, GError **error)
{
	add(server);
	struct hosted_call *call = hosted_request(serve_flags.shared, server, method, params, 0, handlers, user, error);

	add(server);
	return call;
}

void watches_update(void)
{
	if (watches)
		g_hash_table_foreach(watches, update, NULL);
}

void watches_start(void)
{
	json_auto_t *servers = serve_registry(NULL);
	const char *name;
	json_t *unused;

	watches = watches ?: g_hash_table_new_full(g_str_hash, g_str_equal, NULL, watch_free);
	watches_update();
	json_object_foreach (servers, name, unused)
		add(name);
}

void watches_stop(void)
{
	g_clear_pointer(&watches, g_hash_table_unref);
}
