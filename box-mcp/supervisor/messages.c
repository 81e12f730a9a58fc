#include "box-mcp/supervisor/messages.h"

#include "box-mcp/rpc/log-level.h"
#include "box-mcp/supervisor/state.h"
#include "box-mcp/supervisor/subscriptions.h"
#include "box-mcp/supervisor/watchers.h"
#include "common/base/json.h"

enum {
	DOUBT_SEC = 60,                         /* after a sign of work that outlasts its call */
	LONGEST_MESSAGE = BOX_MAX_CHUNK - 1024, /* with room for what goes around it */
};

struct call {
	struct box_link *link;
	json_t *owner; /* equal for the calls of one client */
	int level;
};

static GQueue calls; /* in progress */
static json_t *first_owner;
static bool shared; /* a second client has called */
static gint64 doubt_until;

static void begin_doubt(void)
{
	doubt_until = g_get_monotonic_time() + DOUBT_SEC * G_TIME_SPAN_SECOND;
}

static void add_call(struct box_link *link, json_t *owner, int level)
{
	g_queue_push_tail(&calls, g_memdup2(&(struct call){ link, owner, level }, sizeof(struct call)));
	first_owner = first_owner ?: json_incref(owner);
	shared = shared || !json_equal(first_owner, owner);
}

void messages_call_begins(gint64 id, struct box_link *link, const char *method, json_t *params)
{
	int level = level_from_name(json_string_value(mcp_meta(params, MCP_META_LOG_LEVEL)));

	/* A list is the same for all, so it gives the server nothing of a client's to tell. */
	if (!mcp_list_member(method))
		add_call(link, json_incref(mcp_meta(params, MCP_META_LOG_OWNER)) ?: json_integer(id), level);
	subscriptions_want_level(level);
	mcp_set_meta(params, MCP_META_LOG_OWNER, NULL);
	if (mcp_is_legacy_version(supervisor.version))
		mcp_set_meta(params, MCP_META_LOG_LEVEL, NULL);
}

void messages_call_ends(const struct box_link *link, bool cancelled)
{
	for (GList *item = calls.head; item; item = item->next) {
		struct call *call = item->data;

		if (call->link != link)
			continue;
		if (cancelled)
			begin_doubt();
		g_queue_delete_link(&calls, item);
		json_decref(call->owner);
		g_free(call);
		return;
	}
}

/* The server's name leads the logger's, since a client hears all servers as one. */
static json_t *label(const json_t *params)
{
	const char *logger = box_json_string(params, "logger");
	json_t *labelled = json_pack("{sO* so sO?}", "level", json_object_get(params, "level"), "logger",
				     json_sprintf("%s%s%s", supervisor.name, logger ? "/" : "", logger ?: ""), "data",
				     json_object_get(params, "data"));
	g_autofree char *text = rpc_dump(labelled);

	if (strlen(text) > LONGEST_MESSAGE)
		json_object_update_new(labelled,
				       json_pack("{ss so}", "logger", supervisor.name, "data",
						 json_sprintf("box left out a message of %zu bytes", strlen(text))));
	return labelled;
}

static bool could_be_anothers(void)
{
	const struct call *first = g_queue_peek_head(&calls);

	if (!shared)
		return false;
	for (const GList *item = calls.head; item; item = item->next)
		if (!json_equal(first->owner, ((const struct call *)item->data)->owner))
			return true;
	return !first || g_get_monotonic_time() < doubt_until || subscriptions_just_changed();
}

static void tell_caller(const json_t *message)
{
	g_autofree char *text = rpc_dump(message);

	for (const GList *item = calls.head; item; item = item->next) {
		const struct call *call = item->data;

		if (level_admits(call->level, message) && box_link_backlog(call->link) <= BOX_MAX_CHUNK) {
			box_link_send(call->link, BOX_FRAME_STDERR, 0, text, strlen(text));
			return;
		}
	}
}

void messages_take(const json_t *params)
{
	/* A server that speaks between calls may do so during them too. */
	if (!calls.head && first_owner)
		begin_doubt();
	if (!level_admits(LEVEL_DEBUG, params) || could_be_anothers())
		return;
	json_auto_t *message = label(params);

	if (calls.head) {
		tell_caller(message);
	} else {
		mcp_set_meta(message, MCP_META_LOG_OWNER, json_incref(first_owner));
		watchers_tell("notifications/message", message);
	}
}
