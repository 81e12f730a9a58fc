#include "box-mcp/remote/session.h"

#include "common/base/json.h"

enum {
	SETUP_MS = 30000,
	ENDING_MS = 4000, /* SIGKILL comes after 5 s */
	SHORTEST_PAUSE_MS = 100,
	LONGEST_PAUSE_MS = 30000,
};

static GMutex lock;
static json_t *setup; /* messages, in the order of their sending */
static gint listening;

bool session_is_changed_by(const struct exchange *exchange)
{
	return exchange_is(exchange, "notifications/initialized") || exchange_is(exchange, "logging/setLevel") ||
	       exchange_is(exchange, "resources/subscribe") || exchange_is(exchange, "resources/unsubscribe");
}

void session_note(const struct exchange *exchange)
{
	const char *key = box_json_string(json_object_get(exchange->message, "params"), "uri")
				  ?: box_json_string(exchange->message, "method");

	if (!exchange_is(exchange, "initialize") && !session_is_changed_by(exchange))
		return;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (!setup)
		setup = json_object();
	if (exchange_is(exchange, "resources/unsubscribe"))
		json_object_del(setup, key);
	else
		json_object_set_new(setup, key, json_deep_copy(exchange->message));
}

/* The specification says 404. Servers that follow the TypeScript SDK's examples say 400, and why. */
static bool is_forgotten(const struct exchange *failed)
{
	const struct box_fetch_reply *reply = &failed->reply;

	return failed->session &&
	       (reply->status == 404 || (reply->status == 400 && strcasestr(reply->body->str, "session")));
}

static bool repeat_setup(void)
{
	const char *key;
	json_t *message;

	json_object_foreach (setup, key, message) {
		g_autoptr(Exchange) exchange = exchange_new(message);

		exchange->quiet = true;
		exchange_end_in(exchange, SETUP_MS);
		if (!exchange_send(exchange, "POST", NULL) && !exchange->answered)
			return false;
	}
	box_warn("the server had forgotten the session, so there is a new one");
	return true;
}

bool session_renew(const struct exchange *failed)
{
	if (!is_forgotten(failed))
		return false;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
	g_autofree char *present = exchange_session();

	return g_strcmp0(present, failed->session) != 0 || repeat_setup();
}

void session_await(void)
{
	g_mutex_lock(&lock);
	g_mutex_unlock(&lock);
}

/* A server with no such stream may say 404 too, so only one that has had it open is taken to have forgotten. */
static void *listen_on(void *user G_GNUC_UNUSED)
{
	g_autoptr(Exchange) exchange = exchange_new(NULL);
	const struct box_fetch_reply *reply = &exchange->reply;
	guint64 pause_ms = 0;
	bool was_open = false;

	do {
		exchange_send(exchange, "GET", NULL);
		if (reply->status / 100 == 3 || reply->status / 100 == 4) {
			if (!was_open || (reply->status != 409 && reply->status != 429 && !session_renew(exchange)))
				break;
			was_open = !is_forgotten(exchange);
		}
		was_open |= reply->status == 200;
		pause_ms = reply->streamed ? 0 : MIN(2 * pause_ms, LONGEST_PAUSE_MS);
		pause_ms = MAX(pause_ms, MAX(exchange->stream.retry_ms, SHORTEST_PAUSE_MS));
	} while (exchange_wait(exchange, pause_ms));
	g_atomic_int_set(&listening, false);
	return NULL;
}

void session_listen(void)
{
	if (g_atomic_int_compare_and_exchange(&listening, false, true))
		g_thread_unref(g_thread_new("listen", listen_on, NULL));
}

void session_end(void)
{
	g_autofree char *present = exchange_session();
	g_autoptr(Exchange) exchange = exchange_new(NULL);

	exchange_end_in(exchange, ENDING_MS);
	if (present)
		exchange_send(exchange, "DELETE", NULL);
}
