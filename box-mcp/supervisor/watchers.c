#include "box-mcp/supervisor/watchers.h"

#include "box-mcp/rpc/log-level.h"
#include "box-mcp/supervisor/messages.h"
#include "box-mcp/supervisor/protocol.h"
#include "box-mcp/supervisor/state.h"
#include "box-mcp/supervisor/subscriptions.h"
#include "common/base/json.h"

enum {
	LONGEST_BACKLOG = 4 * BOX_MAX_CHUNK
};

/* One that falls behind misses log messages, and then is cut off: it comes back, and takes everything as changed. */
static void tell(const struct client *client, const char *method, json_t *params)
{
	size_t backlog = box_link_backlog(client->link);
	json_auto_t *notification = rpc_notification(method, json_incref(params));
	g_autofree char *text = rpc_dump(notification);

	if (backlog > LONGEST_BACKLOG)
		box_link_end_output(client->link);
	else if (strlen(text) <= BOX_MAX_CHUNK &&
		 (backlog <= BOX_MAX_CHUNK || !g_str_equal(method, "notifications/message")))
		box_link_send(client->link, BOX_FRAME_STDOUT, 0, text, strlen(text));
}

void watchers_tell(const char *method, json_t *params)
{
	for (const GList *item = clients_all(); item; item = item->next)
		if (((const struct client *)item->data)->stage == WATCHING)
			tell(item->data, method, params);
}

void watchers_changed(void)
{
	json_t *uris = NULL;

	if (supervisor.state != SERVER_RUNNING)
		return;
	for (const GList *item = clients_all(); item; item = item->next) {
		const struct client *client = item->data;

		if (client->stage != WATCHING)
			continue;
		uris = uris ?: json_object();
		json_object_update(uris, json_object_get(client->request, "uris"));
		messages_want(level_from_name(box_json_string(client->request, "level")));
	}
	subscriptions_set(uris);
}

void watchers_take(struct client *client, json_t *request)
{
	if (client->stage != WATCHING && supervisor.state == SERVER_RUNNING)
		tell(client, SUPERVISOR_RUNNING, NULL);
	json_decref(client->request);
	client->request = request;
	client->stage = WATCHING;
	watchers_changed();
}

void watchers_server_started(void)
{
	subscriptions_forget();
	messages_forget_level();
	watchers_changed();
	watchers_tell(SUPERVISOR_RUNNING, NULL);
}
