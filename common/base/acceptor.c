#include "common/base/acceptor.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/socket.h>

enum {
	PAUSE_MS = 100
};

static gboolean watch(void *user);

static gboolean on_connection(int listener, GIOCondition condition G_GNUC_UNUSED, void *user)
{
	struct box_acceptor *acceptor = user;
	int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (client < 0 && errno != EAGAIN && errno != ECONNABORTED) {
		/* The listener stays readable, and nothing tells when a descriptor comes free. */
		acceptor->source = g_timeout_add(PAUSE_MS, watch, acceptor);
		return G_SOURCE_REMOVE;
	}
	if (client >= 0)
		acceptor->take(client, acceptor->user);
	return G_SOURCE_CONTINUE;
}

static gboolean watch(void *user)
{
	struct box_acceptor *acceptor = user;

	acceptor->source = g_unix_fd_add(acceptor->listener, G_IO_IN, on_connection, acceptor);
	return G_SOURCE_REMOVE;
}

void box_acceptor_start(struct box_acceptor *acceptor)
{
	if (!acceptor->source)
		watch(acceptor);
}

void box_acceptor_stop(struct box_acceptor *acceptor)
{
	g_clear_handle_id(&acceptor->source, g_source_remove);
}
