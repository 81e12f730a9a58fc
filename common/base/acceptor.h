/* Takes a listening socket's connections on the main loop. While descriptors are short, they wait in its queue. */
#pragma once

#include <glib.h>

struct box_acceptor {
	int listener;
	void (*take)(int client, void *user); /* owns the descriptor, and may stop the acceptor */
	void *user;
	guint source;
};

/* Either may be called again without harm. Neither closes the listener. */
void box_acceptor_start(struct box_acceptor *acceptor);
void box_acceptor_stop(struct box_acceptor *acceptor);
