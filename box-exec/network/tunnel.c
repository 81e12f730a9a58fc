#include "box-exec/network/tunnel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	BULK = 64 << 10,
	WIDE_PIPE = 1 << 20,
	MOST_WIDE_PIPES = 16,
};

/* Pipes count against an allowance of the user's. So an idle flow has none, and only a few large transfers a wide one.
 */
static atomic_int wide_pipes;

bool tunnel_open(struct tunnel *tunnel, int one, int other)
{
	*tunnel = (struct tunnel){ { one, other }, { { .pipe = { -1, -1 } }, { .pipe = { -1, -1 } } } };
	for (int i = 0; i < 2; i++)
		if (fcntl(tunnel->sockets[i], F_SETFL, O_NONBLOCK) < 0)
			return false;
	return true;
}

static void close_pipe(struct flow *flow)
{
	if (flow->pipe[0] < 0)
		return;
	close(flow->pipe[0]);
	close(flow->pipe[1]);
	wide_pipes -= flow->widened;
	flow->pipe[0] = -1;
	flow->widened = false;
}

void tunnel_close(struct tunnel *tunnel)
{
	close_pipe(&tunnel->flows[0]);
	close_pipe(&tunnel->flows[1]);
}

void tunnel_want(const struct tunnel *tunnel, struct pollfd *fds)
{
	for (int i = 0; i < 2; i++) {
		const struct flow *flow = &tunnel->flows[i];

		if (flow->held)
			fds[i] = (struct pollfd){ tunnel->sockets[!i], POLLOUT, 0 };
		else
			fds[i] = (struct pollfd){ flow->ended ? -1 : tunnel->sockets[i], POLLIN, 0 };
	}
}

/* A source that fails is taken to have ended: what it sent before that may still be on its way back. */
static void fill(struct flow *flow, int from, int to)
{
	ssize_t got = splice(from, NULL, flow->pipe[1], NULL, flow->widened ? WIDE_PIPE : BULK, SPLICE_F_NONBLOCK);

	if (got > 0) {
		flow->held = got;
	} else if (got == 0 || errno != EAGAIN) {
		flow->ended = true;
		shutdown(to, SHUT_WR);
	}
	if (flow->held >= BULK && !flow->widened && wide_pipes < MOST_WIDE_PIPES) {
		flow->widened = true;
		wide_pipes++;
		fcntl(flow->pipe[0], F_SETPIPE_SZ, WIDE_PIPE);
	}
}

static void drain(struct flow *flow, int to)
{
	ssize_t sent = splice(flow->pipe[0], NULL, to, NULL, flow->held, SPLICE_F_NONBLOCK);

	if (sent >= 0) {
		flow->held -= sent;
	} else if (errno != EAGAIN) {
		flow->held = 0;
		flow->ended = true;
	}
}

bool tunnel_serve(struct tunnel *tunnel, const struct pollfd *fds)
{
	for (int i = 0; i < 2; i++) {
		struct flow *flow = &tunnel->flows[i];

		if (!fds[i].revents)
			continue;
		if (flow->pipe[0] < 0 && pipe2(flow->pipe, O_CLOEXEC) < 0)
			return false;
		if (!flow->held)
			fill(flow, tunnel->sockets[i], tunnel->sockets[!i]);
		if (flow->held)
			drain(flow, tunnel->sockets[!i]);
		if (!flow->held && !flow->widened)
			close_pipe(flow);
	}
	return !tunnel->flows[0].ended || !tunnel->flows[1].ended;
}

void tunnel_reset(int socket)
{
	(void)!connect(socket, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr));
}
