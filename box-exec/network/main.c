/* box-exec-proxy: a sandbox's only way out under --allow-host or --network public. */
#include "box-exec/network/clients.h"
#include "box-exec/network/confine.h"
#include "box-exec/network/contract.h"
#include "box-exec/network/dns.h"
#include "box-exec/network/listeners.h"
#include "box-exec/network/names.h"
#include "box-exec/network/policy.h"
#include "box-exec/network/route.h"
#include "box-exec/network/secrets.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

typedef void taker(int listener);

static taker *choose_taker(int listener)
{
	int type = 0;

	getsockopt(listener, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
	if (type == SOCK_DGRAM)
		return dns_serve_datagram;
	return type == SOCK_SEQPACKET ? clients_receive : clients_accept;
}

/* Each listener has a turn in each round, so a flood of one holds up no other. */
static void take_turns(const struct pollfd *fds, taker *const *take, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		if (fds[i].revents)
			take[i](fds[i].fd);
}

/* A command may send and exit at once, and without a sandbox its bytes would still arrive. */
static void pass_on_last_bytes(struct pollfd *fds, taker *const *take, unsigned count)
{
	gint64 deadline = g_get_monotonic_time() + PROXY_LAST_BYTES_MS * G_TIME_SPAN_MILLISECOND;

	if (poll(fds, count, 0) > 0)
		take_turns(fds, take, count);
	while (clients_have_unsent() && g_get_monotonic_time() < deadline)
		poll(NULL, 0, 1);
}

/* Until the keeper goes. */
static void serve(void)
{
	struct pollfd fds[1 + MOST_LISTENERS] = { { PROXY_REPORTS, POLLIN, 0 } };
	taker *take[MOST_LISTENERS];
	struct listeners listeners;

	if (!listeners_receive(PROXY_REPORTS, &listeners))
		return;
	names_begin(policy_rules());
	for (unsigned i = 0; i < listeners.count; i++) {
		fds[1 + i] = (struct pollfd){ listeners.fds[i], POLLIN, 0 };
		take[i] = choose_taker(listeners.fds[i]);
	}
	while (TEMP_FAILURE_RETRY(poll(fds, 1 + listeners.count, -1)) > 0 && !fds[0].revents)
		take_turns(fds + 1, take, listeners.count);
	pass_on_last_bytes(fds + 1, take, listeners.count);
}

static bool prepare(const json_t *settings, json_t *greeting, GError **error)
{
	(void)signal(SIGPIPE, SIG_IGN);
	clients_begin();
	return policy_load(settings, error) && upstream_load(error) && secrets_load(settings, greeting, error) &&
	       confine_proxy(json_array_size(json_object_get(settings, "secrets")) > 0, error);
}

int main(void)
{
	GError *error = NULL;

	if (fcntl(PROXY_REPORTS, F_GETFD) < 0) {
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
