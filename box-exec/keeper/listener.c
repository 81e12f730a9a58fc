#include "box-exec/keeper/listener.h"

#include "box-exec/keeper/state.h"
#include "common/base/acceptor.h"
#include "common/client/keeper.h"
#include "common/client/socket-watch.h"

#include <fcntl.h>
#include <unistd.h>

static struct box_acceptor acceptor = { .listener = BOX_KEEPER_LISTENER };
static bool is_open;
static char *name;

void listener_adopt(void (*take)(int client, void *user))
{
	acceptor.take = take;
	is_open = fcntl(BOX_KEEPER_LISTENER, F_SETFD, FD_CLOEXEC) == 0 &&
		  fcntl(BOX_KEEPER_RUNTIME_DIRECTORY, F_SETFD, FD_CLOEXEC) == 0;
}

static void on_socket_lost(void)
{
	keeper_end("the next command starts it again",
		   "the session was ended, because its socket was removed from the runtime directory");
}

bool listener_watch(void)
{
	if (!is_open)
		return false;
	name = box_keeper_socket_name(keeper.sandbox.spec->tenant, keeper.sandbox.spec->session);
	box_socket_watch_start(name, on_socket_lost);
	return true;
}

void listener_accept(void)
{
	if (is_open)
		box_acceptor_start(&acceptor);
}

void listener_close(void)
{
	box_socket_watch_stop();
	box_acceptor_stop(&acceptor);
	g_clear_pointer(&name, g_free);
	if (is_open)
		close(BOX_KEEPER_LISTENER);
}

const char *listener_name(void)
{
	return name;
}
