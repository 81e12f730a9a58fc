/* Carries bytes between two sockets without copying them. It uses libc alone. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

struct flow {
	int pipe[2]; /* only while it holds bytes, or once it is widened */
	size_t held; /* in the pipe */
	bool ended, widened;
};

/* flows[i] goes from sockets[i] to the other. The sockets stay the caller's. */
struct tunnel {
	int sockets[2];
	struct flow flows[2];
};

/* Makes the sockets non-blocking. Call tunnel_close even if it fails. */
bool tunnel_open(struct tunnel *tunnel, int one, int other);
void tunnel_close(struct tunnel *tunnel);

/* Fill in, and later act on, two entries of a poll set. tunnel_serve returns false once the tunnel is over. */
void tunnel_want(const struct tunnel *tunnel, struct pollfd *fds);
bool tunnel_serve(struct tunnel *tunnel, const struct pollfd *fds);

/* Breaks a TCP connection off, so that its peer sees an error and not an end. The descriptor stays open. */
void tunnel_reset(int socket);
