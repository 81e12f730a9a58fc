#include "box-mcp/serve/hosted-tools.h"

#include "box-mcp/client/hosted.h"
#include "box-mcp/serve/changes.h"
#include "box-mcp/serve/forward.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/options.h"
#include "common/base/json.h"
#include "common/tools/filter.h"

enum {
	PATIENCE_MS = 5000 /* a slower server's tools are announced when they come */
};

struct listing {
	char *name;
	json_t *server, *tools;
	struct hosted_call *call;
	guint patience; /* while clients wait for the call */
	bool warned;
};

static GQueue listings, waiting;
static gint64 deadline_ms; /* of all who wait, so that a newcomer cannot hold up the others */

static void forget(void *data)
{
	struct listing *listing = data;

	g_clear_pointer(&listing->call, hosted_cancel);
	g_clear_handle_id(&listing->patience, g_source_remove);
	json_decref(listing->server);
	json_decref(listing->tools);
	g_free(listing->name);
	g_free(listing);
}

void hosted_tools_stop(void)
{
	g_queue_clear_full(&listings, forget);
}

void hosted_tools_append(json_t *tools)
{
	for (GList *each = listings.head; each; each = each->next)
		json_array_extend(tools, ((struct listing *)each->data)->tools);
}

static void (*answer_list)(struct request *request);

static void answer_if_ready(void)
{
	for (GList *each = listings.head; each; each = each->next)
		if (((struct listing *)each->data)->patience)
			return;
	while (waiting.length > 0)
		answer_list(g_queue_pop_head(&waiting));
}

/* A server that offers them must check those headers, and the one behind box never sees any. */
static void drop_header_marks(json_t *schema)
{
	const char *key;
	json_t *property;

	json_object_del(schema, "x-mcp-header");
	json_object_foreach (json_object_get(schema, "properties"), key, property)
		drop_header_marks(property);
}

static bool describes_object(const json_t *schema)
{
	return g_strcmp0(box_json_string(schema, "type"), "object") == 0;
}

/* Clients refuse a whole list for one malformed tool, which would take every server's tools away. */
static void make_acceptable(json_t *tool)
{
	if (!json_is_object(json_object_get(tool, "inputSchema")))
		json_object_set_new(tool, "inputSchema", json_object());
	json_object_set_new(json_object_get(tool, "inputSchema"), "type", json_string("object"));
	drop_header_marks(json_object_get(tool, "inputSchema"));
	if (!describes_object(json_object_get(tool, "outputSchema")))
		json_object_del(tool, "outputSchema");
	if (!json_is_object(json_object_get(tool, "annotations")))
		json_object_del(tool, "annotations");
	if (!box_json_string(tool, "description"))
		json_object_del(tool, "description");
	if (!box_json_string(tool, "title"))
		json_object_del(tool, "title");
	json_object_del(tool, "execution"); /* box has no tasks */
}

static json_t *adopt_tools(const struct listing *listing, const json_t *theirs)
{
	json_t *tools = json_array(), *original;
	size_t i;

	json_array_foreach (theirs, i, original) {
		const char *name = box_json_string(original, "name");

		if (!name || (offer_is_named() && offer_withholds_hosted(listing->name, listing->server, name)))
			continue;
		json_t *tool = json_deep_copy(original);

		json_object_set_new(tool, "name", json_sprintf("%s" BOX_TOOL_SEPARATOR "%s", listing->name, name));
		make_acceptable(tool);
		json_array_append_new(tools, tool);
	}
	return tools;
}

/* After a failure the last list stands: a call then says what is wrong with the server. */
static void on_listed(void *user, json_t *response, const GError *error)
{
	struct listing *listing = user;
	json_t *theirs = json_object_get(json_object_get(response, "result"), "tools");
	const char *cause = error ? error->message : box_json_string(json_object_get(response, "error"), "message");
	json_auto_t *before = json_incref(listing->tools);
	bool late = !listing->patience;

	listing->call = NULL;
	g_clear_handle_id(&listing->patience, g_source_remove);
	if (json_is_array(theirs)) {
		json_decref(listing->tools);
		listing->tools = adopt_tools(listing, theirs);
	} else {
		box_warn("cannot list the tools of %s: %s", listing->name, cause ? cause : "its answer has no list");
	}
	if (late && !json_equal(before, listing->tools))
		changes_announce(TOOLS_CHANGED);
	answer_if_ready();
}

static gboolean on_patience_lost(gpointer user)
{
	struct listing *listing = user;

	listing->patience = 0;
	answer_if_ready();
	return G_SOURCE_REMOVE;
}

static void ask(struct listing *listing)
{
	static const struct hosted_handlers handlers = { .finished = on_listed };
	json_auto_t *params = json_object();
	g_autoptr(GError) error = NULL;

	listing->call =
		hosted_request(serve_flags.shared, listing->name, "tools/list", params, 0, &handlers, listing, &error);
	if (listing->call)
		listing->patience =
			g_timeout_add(MAX(deadline_ms - g_get_monotonic_time() / 1000, 0), on_patience_lost, listing);
	else
		box_warn("cannot list the tools of %s: %s", listing->name, error->message);
}

/* Takes the server's listing out of the queue, unless the server has been replaced since. */
static struct listing *take_listing(const char *name, json_t *server)
{
	for (GList *each = listings.head; each; each = each->next) {
		struct listing *known = each->data;

		if (g_str_equal(known->name, name) && json_equal(known->server, server)) {
			g_queue_delete_link(&listings, each);
			return known;
		}
	}
	struct listing fresh = { .name = g_strdup(name), .server = json_incref(server), .tools = json_array() };

	return g_memdup2(&fresh, sizeof(fresh));
}

/* A server that is withheld is not started either. */
static bool is_offered(struct listing *listing)
{
	const char *reason = offer_withholds_hosted(listing->name, listing->server, NULL);

	if (!reason)
		return true;
	if (!listing->warned && !offer_is_named())
		box_warn("no tool of %s is offered: %s; to offer them all the same, name it with --servers",
			 listing->name, reason);
	listing->warned = true;
	json_array_clear(listing->tools);
	return false;
}

static void stop_waiting(struct request *request)
{
	g_queue_remove(&waiting, request);
}

void hosted_tools_refresh(struct request *request, void (*listed)(struct request *request))
{
	g_autoptr(GError) error = NULL;
	json_auto_t *servers = serve_registry(&error);
	GQueue current = G_QUEUE_INIT;
	const char *name;
	json_t *server;

	if (waiting.length == 0)
		deadline_ms = g_get_monotonic_time() / 1000 + PATIENCE_MS;
	if (!servers)
		box_warn("the added servers' tools are left out: %s", error->message);
	json_object_foreach (servers, name, server) {
		struct listing *listing = take_listing(name, server);

		if (!listing->call && is_offered(listing))
			ask(listing);
		g_queue_push_tail(&current, listing);
	}
	hosted_tools_stop();
	listings = current;
	answer_list = listed;
	request->cancel = stop_waiting;
	g_queue_push_tail(&waiting, request);
	answer_if_ready();
}

bool hosted_tools_call(struct request *request, const char *name)
{
	const char *separator = strstr(name, BOX_TOOL_SEPARATOR);
	g_autoptr(GError) error = NULL;
	json_auto_t *servers = separator ? serve_registry(&error) : NULL;

	if (error) {
		forward_fail(request, error);
		return true;
	}
	g_autofree char *server = separator ? g_strndup(name, separator - name) : NULL;

	if (!json_object_get(servers, server))
		return false;
	const char *tool = separator + strlen(BOX_TOOL_SEPARATOR);
	json_t *arguments = json_object_get(request->params, "arguments");
	const char *reason = offer_withholds_hosted(server, json_object_get(servers, server), tool);

	if (reason)
		request_refuse_tool(request, name, reason);
	else
		forward_request(request, server,
				json_pack("{ss so}", "name", tool, "arguments",
					  rpc_payload_is_object(arguments) ? json_incref(arguments) : json_object()));
	return true;
}
