#include "box-exec/keeper/keeper.h"

#include "box-exec/keeper/audit.h"
#include "box-exec/keeper/command.h"
#include "box-exec/keeper/connection.h"
#include "box-exec/keeper/lifecycle.h"
#include "box-exec/keeper/listener.h"
#include "box-exec/keeper/process.h"
#include "box-exec/keeper/request.h"
#include "box-exec/keeper/sweep.h"
#include "common/client/keeper.h"
#include "common/client/session-record.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <sys/signalfd.h>

static gboolean on_reason_to_end(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *cause)
{
	keeper_end(NULL, "%s", (const char *)cause);
	return G_SOURCE_REMOVE;
}

/* Its name was made for that owner, so nobody will ask for it again. */
static gboolean on_owner_gone(int fd, GIOCondition condition, void *cause)
{
	if (keeper.init && keeper.sandbox.spec->recorded)
		box_record_forget(keeper.sandbox.spec);
	return on_reason_to_end(fd, condition, cause);
}

static bool adopt(int fd)
{
	return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0;
}

/* GLib's own way of watching signals would start a thread. */
static void watch_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	g_unix_fd_add(signalfd(-1, &signals, SFD_CLOEXEC), G_IO_IN, on_reason_to_end,
		      "the sandbox is gone: its keeper was told to end");
}

int keeper_main(void)
{
	listener_adopt(connection_add);
	bool owned = adopt(BOX_KEEPER_OWNER);

	if (!adopt(BOX_KEEPER_FIRST_CLIENT) || chdir("/") < 0)
		return EXIT_FAILURE;
	json_set_alloc_funcs(g_malloc, g_free);
	setsid();
	watch_signals();
	if (owned)
		g_unix_fd_add(BOX_KEEPER_OWNER, G_IO_IN, on_owner_gone, "the process that owned the session has ended");
	keeper.commands = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)command_free);
	connection_add(BOX_KEEPER_FIRST_CLIENT, NULL);
	while (!keeper.end)
		g_main_context_iteration(NULL, TRUE);
	audit_end_all();
	requests_refuse_begun();
	lifecycle_stop();
	connections_say_goodbye();
	lifecycle_tidy();
	processes_free();
	g_hash_table_remove_all(keeper.commands);
	/* A slow reader still gets the rest of its output. */
	while (keeper.clients)
		g_main_context_iteration(NULL, TRUE);
	sweep_finish();
	return EXIT_SUCCESS;
}
