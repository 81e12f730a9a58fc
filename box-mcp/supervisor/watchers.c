#include "box-mcp/supervisor/watchers.h"

#include "box-mcp/rpc/log-level.h"
#include "box-mcp/supervisor/protocol.h"
#include "box-mcp/supervisor/state.h"
#include "box-mcp/supervisor/subscriptions.h"
#include "common/base/json.h"

enum {
	LONGEST_BACKLOG = 4 * BOX_MAX_CHUNK
};

struct watcher {
	struct box_link *link;
	json_t *request;
};

static GQueue watchers;

/* One that falls behind misses log messages, and then is cut off: it comes back, and takes everything as changed. */
static void tell(struct box_link *link, const char *method, json_t *params)
{
	size_t backlog = box_link_backlog(link);
	json_auto_t *notification = rpc_notification(method, json_incref(params));
	g_autofree char *text = rpc_dump(notification);

	if (backlog > LONGEST_BACKLOG)
		box_link_end_output(link);
	else if (strlen(text) <= BOX_MAX_CHUNK &&
		 (backlog <= BOX_MAX_CHUNK || !g_str_equal(method, "notifications/message")))
		box_link_send(link, BOX_FRAME_STDOUT, 0, text, strlen(text));
}

void watchers_tell(const char *method, json_t *params)
{
	for (const GList *item = watchers.head; item; item = item->next)
		tell(((struct watcher *)item->data)->link, method, params);
}

/* Asks the server for what they want between them. */
static void subscribe(void)
{
	if (supervisor.state != SERVER_RUNNING)
		return;
	json_t *uris = watchers.head ? json_object() : NULL;

	for (const GList *item = watchers.head; item; item = item->next) {
		const json_t *request = ((struct watcher *)item->data)->request;

		json_object_update(uris, json_object_get(request, "uris"));
		subscriptions_want_level(level_from_name(box_json_string(request, "level")));
	}
	subscriptions_set(uris);
}

/* Returns whether the link was a watcher's. */
static bool forget(const struct box_link *link)
{
	for (GList *item = watchers.head; item; item = item->next) {
		struct watcher *watcher = item->data;

		if (watcher->link == link) {
			g_queue_delete_link(&watchers, item);
			json_decref(watcher->request);
			g_free(watcher);
			return true;
		}
	}
	return false;
}

void watchers_take(struct box_link *link, json_t *request)
{
	if (!forget(link) && supervisor.state == SERVER_RUNNING)
		tell(link, SUPERVISOR_RUNNING, NULL);
	g_queue_push_tail(&watchers, g_memdup2(&(struct watcher){ link, request }, sizeof(struct watcher)));
	subscribe();
}

void watchers_remove(struct box_link *link)
{
	if (forget(link))
		subscribe();
}

void watchers_server_started(void)
{
	subscriptions_forget();
	subscribe();
	watchers_tell(SUPERVISOR_RUNNING, NULL);
}
