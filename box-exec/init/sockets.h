/*
 * Behind the wall (box-exec/init/wall.h) a command makes no IP socket itself. box-init makes it, ties it to the
 * loopback device, and hands it over. From then on the kernel holds the socket there, whatever address it is given.
 */
#pragma once

#include "box-exec/init/caller.h"

#include <linux/filter.h>

enum {
	SOCKETS_LONGEST_FILTER = 48
};

/* Until this is called, the others do nothing. With `diverts`, a connection to the outside goes to the gateway. */
void sockets_start(bool diverts);

/* Writes the first instructions of a command's filter, and returns their number. `action` leads to sockets_serve. */
unsigned sockets_write_filter(struct sock_filter *filter, unsigned action);

/* Returns false if the call is not one of those. */
bool sockets_serve(const struct caller *caller);
