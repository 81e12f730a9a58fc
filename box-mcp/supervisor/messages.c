#include "box-mcp/supervisor/messages.h"

#include "box-mcp/rpc/log-level.h"
#include "box-mcp/supervisor/state.h"
#include "box-mcp/supervisor/subscriptions.h"
#include "box-mcp/supervisor/watchers.h"
#include "common/base/json.h"

enum {
	BACKGROUND_DOUBT_SEC = 60,
	SUBSCRIPTION_DOUBT_SEC = 1,
	LONGEST_MESSAGE = BOX_MAX_CHUNK - 1024, /* with room for what goes around it */
};

static json_t *first_owner;
static bool shared; /* a second client has called */
static gint64 doubt_until;
static int server_level = LEVEL_NONE;

static void doubt(int seconds)
{
	doubt_until = MAX(doubt_until, g_get_monotonic_time() + seconds * G_TIME_SPAN_SECOND);
}

void messages_note_cancelled(const struct client *client)
{
	if (client->log_owner)
		doubt(BACKGROUND_DOUBT_SEC);
}

void messages_note_subscription(void)
{
	doubt(SUBSCRIPTION_DOUBT_SEC);
}

void messages_forget_level(void)
{
	server_level = LEVEL_NONE;
}

/* Never above "info", which is what a client gets that has named no level. */
void messages_want(int level)
{
	if (level == LEVEL_NONE || MIN(level, LEVEL_INFO) >= server_level ||
	    !mcp_is_legacy_version(supervisor.version) || !json_object_get(supervisor.capabilities, "logging"))
		return;
	server_level = MIN(level, LEVEL_INFO);
	subscriptions_ask("logging/setLevel", json_pack("{ss}", "level", level_name(server_level)));
}

void messages_note_call(struct client *client, const char *method, json_t *params)
{
	json_t *named = mcp_meta(params, MCP_META_LOG_OWNER);

	/* A list is the same for all, so it gives the server nothing of a client's to tell. */
	if (!mcp_list_member(method)) {
		client->log_owner = named ? json_incref(named) : json_integer(client->id);
		first_owner = first_owner ?: json_incref(client->log_owner);
		shared = shared || !json_equal(first_owner, client->log_owner);
	}
	client->log_level = level_from_name(json_string_value(mcp_meta(params, MCP_META_LOG_LEVEL)));
	messages_want(client->log_level);
	mcp_set_meta(params, MCP_META_LOG_OWNER, NULL);
	if (mcp_is_legacy_version(supervisor.version))
		mcp_set_meta(params, MCP_META_LOG_LEVEL, NULL);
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

/* The one client that has calls in progress, or NULL. *taker is a call that wants this message, if any does. */
static json_t *find_caller(const json_t *params, const struct client **taker, bool *busy)
{
	json_t *owner = NULL;

	for (const GList *item = clients_all(); item; item = item->next) {
		const struct client *client = item->data;

		if (client->stage != SENT || !client->log_owner)
			continue;
		if (owner && !json_equal(owner, client->log_owner))
			return NULL;
		owner = client->log_owner;
		*busy = true;
		if (level_admits(client->log_level, params))
			*taker = client;
	}
	return owner;
}

void messages_take(json_t *params)
{
	const struct client *taker = NULL;
	bool busy = false;

	if (!level_admits(LEVEL_DEBUG, params))
		return;
	json_auto_t *message = label(params);
	const json_t *caller = find_caller(message, &taker, &busy);

	/* A server that speaks between calls may do so during them too. */
	if (!busy && first_owner)
		doubt(BACKGROUND_DOUBT_SEC);
	if (shared && (!caller || g_get_monotonic_time() < doubt_until))
		return;
	if (!busy) {
		mcp_set_meta(message, MCP_META_LOG_OWNER, json_incref(first_owner));
		watchers_tell("notifications/message", message);
	} else if (taker && box_link_backlog(taker->link) <= BOX_MAX_CHUNK) {
		g_autofree char *text = rpc_dump(message);

		box_link_send(taker->link, BOX_FRAME_STDERR, 0, text, strlen(text));
	}
}
