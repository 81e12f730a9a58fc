#include "box-exec/keeper/wall.h"

#include "box-exec/backends/select.h"
#include "box-exec/channels.h"
#include "box-exec/confine/proxy-listener.h"
#include "box-exec/network/contract.h"
#include "common/base/file.h"
#include "common/base/spawn.h"

#include <arpa/inet.h>
#include <sys/socket.h>

static int to_proxy = -1;

/* box-init may name any destination, as a command could: the proxy judges it. That needs TCP, to reset a connection. */
static int call_proxy(struct box_place destination)
{
	BOX_AUTO_FD int ours = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	BOX_AUTO_FD int theirs = channels_pair_with(ours);
	const struct listeners parcel = { .destination = destination, .count = 1, .fds = { theirs } };

	return theirs >= 0 && listeners_send(to_proxy, &parcel) ? g_steal_fd(&ours) : -1;
}

static void add_place(GByteArray *places, in_addr_t address, guint32 port)
{
	g_byte_array_append(places, (const guint8 *)&(struct box_place){ address, port }, sizeof(struct box_place));
}

/* box-init diverts what is not for the loopback, and DNS, without a listener. */
static void add_loopback_places(GByteArray *places, const struct box_spec *spec)
{
	g_auto(GStrv) chosen = listeners_choose_places(spec);

	add_place(places, htonl(INADDR_LOOPBACK), PROXY_PORT);
	for (char **text = chosen; *text; text++) {
		g_auto(GStrv) parts = g_strsplit(*text, ":", 2);
		in_addr_t address = inet_addr(parts[0]);
		guint32 port = g_ascii_strtoull(parts[1], NULL, 10);
		bool is_served = address == htonl(INADDR_LOOPBACK) && (port == PROXY_PORT || port == PROXY_DNS_PORT);

		if (g_str_has_prefix(*text, "127.") && !is_served)
			add_place(places, address, port);
	}
}

bool wall_start(struct sandbox *sandbox, struct listeners *listeners, GError **error)
{
	g_autoptr(GByteArray) places = g_byte_array_new();

	if (listeners) {
		*listeners = (struct listeners){ .caught = CAUGHT_ALL };
		if (!box_socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &to_proxy, listeners->fds, error))
			return false;
		listeners->count = 1;
		channels_answer = call_proxy;
		add_loopback_places(places, sandbox->spec);
	}
	struct box_frame frame = { .length = places->len, .type = BOX_FRAME_WALL };

	g_byte_array_prepend(places, (const guint8 *)&frame, sizeof(frame));
	/* If this fails, so does reading the answer. */
	send(sandbox->stream, places->data, places->len, MSG_NOSIGNAL);
	if (sandbox_await_ready(sandbox, error))
		return true;
	g_prefix_error(error, "cannot keep commands off the cluster's network: ");
	box_refine(error, BOX_BACKEND_UNAVAILABLE,
		   "run the pod without a sidecar, on a runtime with Linux's seccomp; or give --network on");
	return false;
}

void wall_stop(void)
{
	box_close_fd(&to_proxy);
}
