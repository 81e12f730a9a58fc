/* box-mcp-remote: a stdio server to its supervisor, and a client of Streamable HTTP to a remote server. */
#include "box-mcp/remote/request.h"
#include "box-mcp/remote/session.h"
#include "box-mcp/rpc/rpc.h"
#include "common/base/json.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
	MOST_AT_ONCE = 64, /* each is a thread, and the sandbox limits those; later requests wait */
	DELIVERY_MS = 10000,
};

static GMutex lock;
static GCond ended;
static const struct exchange *awaited; /* the request that the next line waits for */

static void run_request(void *exchange, void *user G_GNUC_UNUSED)
{
	request_run(exchange);
	g_mutex_lock(&lock);
	if (awaited == exchange)
		awaited = NULL;
	g_cond_signal(&ended);
	g_mutex_unlock(&lock);
	exchange_free(exchange);
}

/* Requests run side by side, but a call must not overtake the log level or the subscription that is meant for it. */
static void start_request(GThreadPool *requests, struct exchange *exchange)
{
	gint64 deadline = g_get_monotonic_time() + DELIVERY_MS * G_TIME_SPAN_MILLISECOND;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	awaited = session_is_changed_by(exchange) ? exchange : NULL;
	g_thread_pool_push(requests, exchange, NULL);
	while (awaited)
		if (!g_cond_wait_until(&ended, &lock, deadline))
			awaited = NULL;
}

/* Notifications and answers are delivered before the next line is read, which keeps their order. */
static void deliver(struct exchange *exchange)
{
	g_autoptr(GError) error = NULL;

	if (exchange_is(exchange, "notifications/cancelled") &&
	    !exchange_cancel(json_object_get(json_object_get(exchange->message, "params"), "requestId")))
		return;
	exchange_end_in(exchange, DELIVERY_MS);
	if (!request_post(exchange, &error))
		box_warn("%s was not delivered: %s", box_json_string(exchange->message, "method") ?: "an answer",
			 error->message);
	if (exchange_is(exchange, "notifications/initialized"))
		session_listen();
}

static void take_line(GThreadPool *requests, const char *line, size_t length)
{
	json_auto_t *message = rpc_parse(line, length, NULL);

	if (!message)
		return;
	g_autoptr(Exchange) exchange = exchange_new(message);

	session_note(exchange);
	if (json_object_get(message, "method") && json_object_get(message, "id"))
		start_request(requests, g_steal_pointer(&exchange));
	else
		deliver(exchange);
}

int main(void)
{
	g_autoptr(GError) error = NULL;
	char *line = NULL;
	size_t room = 0;

	signal(SIGPIPE, SIG_IGN);
	/* It follows the end of the input by half a second, in which a distant server's session cannot be ended. */
	signal(SIGTERM, SIG_IGN);
	if (!http_start(&error)) {
		box_print_error(error);
		return 2;
	}
	GThreadPool *requests = g_thread_pool_new(run_request, NULL, MOST_AT_ONCE, FALSE, NULL);

	for (ssize_t length; (length = getline(&line, &room, stdin)) > 0;)
		take_line(requests, line, length);
	session_end();
	/* Other threads are still inside the libraries that exit() would shut down. */
	_exit(0);
}
