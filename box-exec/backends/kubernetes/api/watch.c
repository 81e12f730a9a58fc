#include "box-exec/backends/kubernetes/api/watch.h"

#include "box-exec/backends/kubernetes/api/client.h"
#include "box-exec/backends/kubernetes/api/exchange.h"
#include "common/base/json.h"

#include <poll.h>

enum {
	LONGEST_EVENT = 4 << 20,
	HEALTHY_SEC = 10,
};

struct watcher {
	const struct kube_watch *watch;
	char *query;
	GString *line;
	gint64 deadline;
	int cancel;
	bool ended;
};

static void report(struct watcher *watcher, const json_t *object, bool gone)
{
	watcher->ended = watcher->ended || !watcher->watch->changed(watcher->watch->user, object, gone);
}

static int seconds_left(const struct watcher *watcher)
{
	return (int)CLAMP((watcher->deadline - g_get_monotonic_time()) / G_USEC_PER_SEC + 1, 1, G_MAXINT);
}

/* False for an ERROR, such as that the version is too old, which a fresh list mends. */
static bool take_event(struct watcher *watcher)
{
	json_auto_t *event = json_loadb(watcher->line->str, watcher->line->len, 0, NULL);
	const char *type = box_json_string(event, "type");
	const json_t *object = json_object_get(event, "object");

	g_string_truncate(watcher->line, 0);
	if (!type || !object || g_str_equal(type, "ERROR"))
		return false;
	report(watcher, object, g_str_equal(type, "DELETED"));
	return !watcher->ended;
}

static bool take_bytes(void *user, const void *bytes, size_t length, GError **error)
{
	struct watcher *watcher = ((struct exchange *)user)->user;
	bool goes_on = true;

	for (const char *next = bytes, *end = next + length; goes_on && next < end;) {
		const char *newline = memchr(next, '\n', end - next), *stop = newline ? newline + 1 : end;

		g_string_append_len(watcher->line, next, stop - next);
		goes_on = newline ? take_event(watcher) : watcher->line->len <= LONGEST_EVENT;
		next = stop;
	}
	return goes_on || box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "the watch has ended");
}

static bool stream_events(struct exchange *exchange, struct box_fetch *fetch, struct box_fetch_reply *reply,
			  GError **error)
{
	const struct watcher *watcher = exchange->user;

	fetch->sink = take_bytes;
	fetch->total_sec = watcher->watch->patience_sec ? seconds_left(watcher) : 0;
	bool answered = box_fetch(fetch, reply, error);

	exchange->final = reply->status == 200; /* to ask again from the same version would go back in time */
	return answered;
}

/* Lists, and then follows the changes for as long as one connection lasts. */
static void look(struct watcher *watcher, GError **error)
{
	struct kube_request request = { .path = watcher->query,
					.patience_sec = MIN(seconds_left(watcher), KUBE_PATIENCE_SEC) };
	struct exchange exchange = { &request, watcher->cancel, .user = watcher };
	g_auto(BoxFetchReply) reply = { 0 };

	if (!exchange_run(&exchange, &reply, error))
		return;
	json_auto_t *list = json_loadb(reply.body->str, reply.body->len, 0, NULL);
	const char *version = box_json_string(json_object_get(list, "metadata"), "resourceVersion");
	const json_t *items = json_object_get(list, "items");

	if (!version)
		return;
	for (size_t i = 0; i < json_array_size(items); i++)
		report(watcher, json_array_get(items, i), false);
	if (!json_array_size(items))
		report(watcher, NULL, true);
	g_autofree char *escaped = g_uri_escape_string(version, NULL, FALSE);
	g_autofree char *path = g_strdup_printf("%s&watch=true&resourceVersion=%s", watcher->query, escaped);

	request.path = path;
	exchange.send = stream_events;
	g_string_truncate(watcher->line, 0);
	if (!watcher->ended)
		exchange_run(&exchange, &reply, error);
}

static bool is_refusal(const GError *error)
{
	return error && !box_error_is(error, BOX_BACKEND_UNAVAILABLE) && !box_error_is(error, BOX_RATE_LIMITED);
}

bool kube_watch(const struct kube_watch *watch, GError **error)
{
	g_autofree char *selector = g_uri_escape_string(watch->selector ?: "", NULL, FALSE);
	g_autofree char *query = g_strdup_printf("%s?fieldSelector=%s", watch->path, selector);
	g_autoptr(GString) line = g_string_new(NULL);
	gint64 patience = (gint64)watch->patience_sec * G_USEC_PER_SEC;
	struct watcher watcher = { watch, query, line, patience ? g_get_monotonic_time() + patience : G_MAXINT64,
				   .cancel = watch->stop ? *watch->stop : exchange_cancel_fd() };

	for (int failures = 1;; failures++) {
		gint64 began = g_get_monotonic_time();
		g_autoptr(GError) cause = NULL;

		look(&watcher, &cause);
		if (watcher.ended)
			return true;
		if (is_refusal(cause)) {
			g_propagate_error(error, g_steal_pointer(&cause));
			return false;
		}
		if (g_get_monotonic_time() - began > (gint64)HEALTHY_SEC * G_USEC_PER_SEC)
			failures = 1;
		if (!box_fetch_back_off(failures, 0, watcher.deadline, watcher.cancel))
			break;
		exchange_note_outage();
	}
	if (poll(&(struct pollfd){ watcher.cancel, POLLIN, 0 }, 1, 0) > 0)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "the request to the cluster was cancelled");
	return box_fail(error, BOX_TIMED_OUT, NULL, "gave up waiting for the cluster after %d s", watch->patience_sec);
}
