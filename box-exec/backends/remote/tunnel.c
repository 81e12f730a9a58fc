#include "box-exec/backends/remote/tunnel.h"

#include "common/base/spawn.h"

#include <sys/random.h>
#include <sys/socket.h>

#define START_PATIENCE_SEC "30"

enum {
	FIRST_PAUSE_MS = 100,
	LONGEST_PAUSE_MS = 5000,
	FIRST_CONNECTIONS = 4, /* that may end without a word */
	BRIEF_FAILURES = 3,    /* the most that connections count for which work, but not for long */
	STEADY_MS = 1000,      /* a connection that lasted this long is replaced at once */
};

struct tunnel {
	const struct remote_sandbox *sandbox;
	struct lanes lanes;
	guint64 key;
	int cancel;
	guint failures; /* in a row */
	bool has_worked;
	_Atomic gint64 stuck_at_ms;
	GThread *thread;
	GError *failure;
};

/* The pause is spread, since a server's restart cuts every session at once. */
static bool back_off(const struct tunnel *tunnel)
{
	int pause_ms = MIN(FIRST_PAUSE_MS << MIN(tunnel->failures, 8), LONGEST_PAUSE_MS);

	pause_ms = tunnel->failures ? g_random_int_range(pause_ms / 2, pause_ms) : 0;
	return poll(&(struct pollfd){ tunnel->cancel, POLLIN, 0 }, 1, pause_ms) <= 0;
}

/* Returns false when it is cancelled. */
static bool carry(struct tunnel *tunnel)
{
	struct lanes *lanes = &tunnel->lanes;

	while (lanes->wire >= 0 && !lanes_have_expired(lanes)) {
		struct pollfd fds[1 + LANES_FDS] = { { tunnel->cancel, POLLIN, 0 } };

		poll(fds, G_N_ELEMENTS(fds), lanes_want(lanes, fds + 1));
		lanes_serve(lanes);
		tunnel->stuck_at_ms = lanes_stuck_at(lanes);
		if (fds[0].revents)
			return false;
	}
	tunnel->has_worked |= lanes->answered;
	if (lanes->answered)
		tunnel->failures =
			lanes->heard_ms - lanes->connected_ms >= STEADY_MS ? 0 : MIN(tunnel->failures, BRIEF_FAILURES);
	return true;
}

/* Returns whether another is worth making. */
static bool use_one_connection(struct tunnel *tunnel, GError **error)
{
	const char *arguments[] = { "--attach", tunnel->has_worked ? "0" : START_PATIENCE_SEC, NULL };
	g_autoptr(GError) cause = NULL;
	int wire = tunnel->sandbox->connect(arguments, &cause);

	tunnel->failures++;
	if (wire < 0 && (!tunnel->has_worked || box_error_is(cause, BOX_SESSION_LOST))) {
		g_propagate_error(error, g_steal_pointer(&cause));
		return false;
	}
	if (wire >= 0) {
		send(wire, &tunnel->key, sizeof(tunnel->key), MSG_NOSIGNAL);
		lanes_connect(&tunnel->lanes, wire);
		if (!carry(tunnel) || tunnel->lanes.said_gone)
			return false;
	}
	if (tunnel->lanes.gone || lanes_have_expired(&tunnel->lanes) ||
	    (!tunnel->has_worked && tunnel->failures >= FIRST_CONNECTIONS))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "check that the image is for box's architecture",
				"box-init does not answer from %s", tunnel->sandbox->name);
	return true;
}

static void *keep_connected(void *user)
{
	struct tunnel *tunnel = user;

	while (back_off(tunnel) && use_one_connection(tunnel, &tunnel->failure))
		;
	/* The frames' reader may be waiting for the files' reader to give up. */
	shutdown(tunnel->lanes.lane[LANE_FILES].socket, SHUT_RDWR);
	lanes_deliver_rest(&tunnel->lanes, LANE_FRAMES);
	lanes_close(&tunnel->lanes);
	return NULL;
}

struct tunnel *tunnel_open(const struct remote_sandbox *sandbox, int cancel, int *sockets, GError **error)
{
	g_autofree struct tunnel *tunnel = g_new0(struct tunnel, 1);
	int ours[LANE_COUNT];

	for (int i = 0; i < LANE_COUNT; i++)
		if (!box_socket_pair(SOCK_STREAM, &ours[i], &sockets[i], error))
			return NULL;
	if (!lanes_open(&tunnel->lanes, ours, sandbox->lease_sec) ||
	    getrandom(&tunnel->key, sizeof(tunnel->key), 0) < 0) {
		box_fail_errno(error, "cannot set up the connection to %s", sandbox->name);
		return NULL;
	}
	tunnel->sandbox = sandbox;
	tunnel->cancel = cancel;
	tunnel->stuck_at_ms = G_MAXINT64;
	tunnel->thread = g_thread_new("tunnel", keep_connected, tunnel);
	return g_steal_pointer(&tunnel);
}

bool tunnel_is_stuck(const struct tunnel *tunnel)
{
	return g_get_monotonic_time() / 1000 >= tunnel->stuck_at_ms;
}

void tunnel_free(struct tunnel *tunnel, GError **error)
{
	g_thread_join(tunnel->thread);
	if (tunnel->failure)
		g_propagate_error(error, tunnel->failure);
	g_free(tunnel);
}
