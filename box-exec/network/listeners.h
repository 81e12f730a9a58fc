/*
 * The sockets in a sandbox's network namespace that its proxy serves from outside. It uses libc alone, for box-init's
 * sake. Each function returns false with errno set.
 */
#pragma once

#include "common/spec/frame.h"

enum {
	MOST_LISTENERS = 250 /* what one message can carry */
};

/* Which connections reach the proxy from a program that ignores the proxy variables. */
enum caught {
	CAUGHT_NONE,
	CAUGHT_PLACES,
	CAUGHT_ALL,
};

/*
 * In a pod the one listener is a packet socket. Each message on it has this form too, with a connection in place of
 * the listeners.
 */
struct listeners {
	enum caught caught;
	int cause;                    /* the errno that kept it from being all */
	struct box_place destination; /* of that connection */
	unsigned count;
	int fds[MOST_LISTENERS];
};

/*
 * Runs in that namespace. A place is "A.B.C.D:PORT". One on the loopback always gets a listener, and the others do
 * where the kernel cannot divert everything.
 */
bool listeners_open(struct listeners *listeners, char *const *places);
void listeners_close(struct listeners *listeners);

/* Over a Unix packet socket. */
bool listeners_send(int socket, const struct listeners *listeners);
bool listeners_receive(int socket, struct listeners *listeners);
