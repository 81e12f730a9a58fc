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

static void run_request(void *exchange, void *user G_GNUC_UNUSED)
{
	request_run(exchange);
	exchange_free(exchange);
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
		g_thread_pool_push(requests, g_steal_pointer(&exchange), NULL);
	else
		deliver(exchange);
}

int main(void)
{
	g_autoptr(GError) error = NULL;
	char *line = NULL;
	size_t room = 0;

	signal(SIGPIPE, SIG_IGN);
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
