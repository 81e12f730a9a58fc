/* box-exec-proxy: a sandbox's only way out under --allow-host or --network public. Each connection has a thread. */
#include "box-exec/network/confine.h"
#include "box-exec/network/connection.h"
#include "box-exec/network/contract.h"
#include "box-exec/network/policy.h"
#include "box-exec/network/route.h"
#include "box-exec/network/secrets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	ACCEPT_PAUSE_MS = 100
};

static int finished; /* an eventfd that counts the connections that have ended */

static void *serve_client(void *client)
{
	connection_serve(GPOINTER_TO_INT(client));
	close(GPOINTER_TO_INT(client));
	eventfd_write(finished, 1);
	return NULL;
}

static bool accept_client(void)
{
	int client = accept4(PROXY_LISTENER, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	pthread_t thread;

	if (client < 0)
		return false;
	setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (pthread_create(&thread, NULL, serve_client, GINT_TO_POINTER(client)) != 0) {
		close(client);
		return false;
	}
	pthread_detach(thread);
	return true;
}

/* Until the keeper goes. Connections beyond the limit wait in the listener's queue. */
static void serve(void)
{
	eventfd_t running = 0, ended;

	for (;;) {
		struct pollfd fds[] = {
			{ PROXY_REPORTS, POLLIN, 0 },
			{ finished, POLLIN, 0 },
			{ running < PROXY_MOST_CONNECTIONS ? PROXY_LISTENER : -1, POLLIN, 0 },
		};

		if (TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), -1)) < 0 || fds[0].revents)
			return;
		if (fds[1].revents && eventfd_read(finished, &ended) == 0)
			running -= ended;
		if (fds[2].revents && accept_client())
			running++;
		else if (fds[2].revents)
			poll(fds, 1, ACCEPT_PAUSE_MS);
	}
}

static bool prepare(const json_t *settings, json_t *greeting, GError **error)
{
	(void)signal(SIGPIPE, SIG_IGN);
	finished = eventfd(0, EFD_CLOEXEC);
	if (finished < 0)
		return box_fail_errno(error, "the proxy cannot make an eventfd");
	return policy_load(settings, error) && upstream_load(error) && secrets_load(settings, greeting, error) &&
	       confine_proxy(json_array_size(json_object_get(settings, "secrets")) > 0, error);
}

int main(void)
{
	GError *error = NULL;

	if (fcntl(PROXY_REPORTS, F_GETFD) < 0 || fcntl(PROXY_LISTENER, F_SETFL, O_NONBLOCK) < 0) {
		fputs("box-exec-proxy serves one sandbox, and only box starts it; see box-exec-proxy(8)\n", stderr);
		return 2;
	}
	json_t *settings = json_loadf(stdin, 0, NULL);
	json_t *greeting = json_pack("{sb}", "ok", true);
	bool ready = prepare(settings, greeting, &error);

	route_report(ready ? greeting : box_error_to_json(error));
	if (ready)
		serve();
	/* Threads may be running, so no exit handler may. */
	_exit(ready ? EXIT_SUCCESS : EXIT_FAILURE);
}
