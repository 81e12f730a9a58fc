#include "box-mcp/serve/listeners.h"

#include "box-mcp/rpc/log-level.h"
#include "box-mcp/serve/names.h"
#include "box-mcp/serve/options.h"
#include "common/base/json.h"
#include "common/base/token.h"

enum {
	MOST_URIS = 2048,   /* of all listeners */
	MOST_ABSENT = 1024, /* clients without a stream; over HTTP they leave without a word */
};

static GQueue listeners; /* the one that was last heard from is last */

char *listeners_owner(const struct peer *peer)
{
	static char *process;

	if (serve_flags.http && !peer->session)
		return NULL;
	process = process ?: box_token_new();
	g_autofree char *both = g_strconcat(process, peer->session, NULL);

	/* A session's id is its client's secret, and may be any bytes. */
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);
}

struct listener *listeners_add(json_t *stream_id)
{
	struct listener *listener = g_new(struct listener, 1);

	*listener = (struct listener){ .stream_id = json_incref(stream_id),
				       .log_level = stream_id ? LEVEL_NONE : LEVEL_INFO,
				       .uris = json_object() };
	g_queue_push_tail(&listeners, listener);
	return listener;
}

void listeners_remove(struct listener *listener)
{
	g_queue_remove(&listeners, listener);
	json_decref(listener->stream_id);
	json_decref(listener->uris);
	g_free(listener->owner);
	g_free(listener);
}

static struct listener *find_client(const char *owner)
{
	for (GList *each = listeners.tail; each && owner; each = each->prev) {
		struct listener *listener = each->data;

		if (g_strcmp0(listener->owner, owner) == 0) {
			g_queue_unlink(&listeners, each);
			g_queue_push_tail_link(&listeners, each);
			return listener;
		}
	}
	return NULL;
}

static void make_room(void)
{
	guint absent = 0;

	for (GList *each = listeners.tail; each; each = each->prev) {
		struct listener *listener = each->data;

		if (listener->owner && !listener->peer && ++absent >= MOST_ABSENT) {
			listeners_remove(listener);
			return;
		}
	}
}

struct listener *listeners_client(const struct peer *peer)
{
	g_autofree char *owner = listeners_owner(peer);
	struct listener *listener = find_client(owner);

	if (listener || !owner)
		return listener;
	make_room();
	listener = listeners_add(NULL);
	listener->owner = g_steal_pointer(&owner);
	return listener;
}

bool listeners_have_room(const struct listener *listener)
{
	const struct listener *absent = NULL;
	size_t total = 0;

	for (GList *each = listeners.tail; each; each = each->prev) {
		const struct listener *other = each->data;

		total += json_object_size(other->uris);
		if (other != listener && other->owner && !other->peer && json_object_size(other->uris) > 0)
			absent = other;
	}
	return total < MOST_URIS || (absent && json_object_clear(absent->uris) == 0);
}

bool listeners_lose_stream(const struct peer *peer)
{
	for (GList *each = listeners.head; each; each = each->next) {
		struct listener *listener = each->data;

		if (listener->owner && listener->peer == peer) {
			listener->peer = NULL;
			return true;
		}
	}
	return false;
}

void listeners_stamp(const struct request *request, json_t *params)
{
	g_autofree char *owner = listeners_owner(request->peer);
	const struct listener *listener = find_client(owner);
	int level = listener ? listener->log_level : LEVEL_INFO;

	if (request->modern)
		level = level_from_name(json_string_value(mcp_meta(request->params, MCP_META_LOG_LEVEL)));
	mcp_set_meta(params, MCP_META_LOG_OWNER, json_string(owner));
	mcp_set_meta(params, MCP_META_LOG_LEVEL, json_string(level_name(level)));
}

json_t *listeners_uris(const char *server)
{
	g_autofree char *prefix = names_offer_uri(server, "");
	json_t *uris = json_object(), *unused;
	const char *uri;

	for (GList *each = listeners.head; each; each = each->next) {
		const struct listener *listener = each->data;

		json_object_foreach (listener->uris, uri, unused)
			if (listener->peer && g_str_has_prefix(uri, prefix))
				json_object_set_new(uris, uri + strlen(prefix), json_true());
	}
	return uris;
}

int listeners_level(void)
{
	int level = LEVEL_NONE;

	for (GList *each = listeners.head; each; each = each->next) {
		const struct listener *listener = each->data;

		if (listener->peer)
			level = MIN(level, listener->log_level);
	}
	return level;
}

static void tell(const struct listener *listener, const char *method, json_t *params)
{
	json_auto_t *own = params ? json_copy(params) : json_object();

	mcp_set_meta(own, MCP_META_PREFIX "subscriptionId", json_incref(listener->stream_id));
	mcp_set_meta(own, MCP_META_LOG_OWNER, NULL);
	if (listener->peer)
		peer_notify(listener->peer, method, json_object_size(own) > 0 ? own : NULL);
}

void listeners_tell_change(unsigned list, const char *method)
{
	for (GList *each = listeners.head; each; each = each->next)
		if (((struct listener *)each->data)->lists & list)
			tell(each->data, method, NULL);
}

/* An update may be of a part of what was subscribed to. */
static bool wants_update(const struct listener *listener, const char *uri)
{
	const char *whole;
	json_t *unused;

	json_object_foreach (listener->uris, whole, unused)
		if (g_str_has_prefix(uri, whole) && (g_str_has_suffix(whole, "/") || strchr("/?#", uri[strlen(whole)])))
			return true;
	return false;
}

void listeners_tell_update(const char *server, json_t *params)
{
	g_autofree char *uri = names_offer_uri(server, box_json_string(params, "uri") ?: "");
	json_auto_t *offered = json_copy(params);

	json_object_set_new(offered, "uri", json_string(uri));
	for (GList *each = listeners.head; each; each = each->next)
		if (wants_update(each->data, uri))
			tell(each->data, "notifications/resources/updated", offered);
}

/* One without an owner comes from a server that nobody has called yet. */
void listeners_tell_message(json_t *params)
{
	const json_t *owner = mcp_meta(params, MCP_META_LOG_OWNER);

	for (GList *each = listeners.head; each; each = each->next) {
		const struct listener *listener = each->data;

		if (level_admits(listener->log_level, params) &&
		    (!owner || g_strcmp0(json_string_value(owner), listener->owner) == 0))
			tell(listener, "notifications/message", params);
	}
}
