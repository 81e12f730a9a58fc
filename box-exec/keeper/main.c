/* A keeper's life: start, idle timer and end. */
#include "box-exec/backends/select.h"
#include "box-exec/keeper/keeper.h"
#include "box-exec/keeper/scratch.h"
#include "box-exec/tag.h"
#include "common/audit/audit.h"
#include "common/base/acceptor.h"
#include "common/base/file.h"
#include "common/client/idle.h"
#include "common/client/keeper.h"
#include "common/client/session-record.h"
#include "common/client/socket-watch.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

enum {
	LONGEST_NOTICE = 1024
};

struct keeper keeper = { .sandbox = { .scratch = -1, .stream = -1 } };

static guint idle_timer;

/* The session's socket. */
static struct {
	bool open;
	char *name;
} listener;

void keeper_end(const char *hint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *cause = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (!keeper.end)
		box_fail(&keeper.end, BOX_SESSION_LOST, hint, "%s", cause);
}

static bool has_record(void)
{
	return listener.open && keeper.sandbox.spec->recorded;
}

/* A session that box named loses no settings without its record, so a full disk need not keep it from starting. */
bool keeper_save(GError **error)
{
	const struct box_spec *spec = keeper.sandbox.spec;

	return !has_record() || box_record_save_started(spec, spec->automatic ? NULL : error) || spec->automatic;
}

static gboolean on_idle(void *user G_GNUC_UNUSED)
{
	idle_timer = 0;
	/* Records are dropped in the order of their last use. */
	keeper_save(NULL);
	keeper_end(NULL, "the session was idle");
	return G_SOURCE_REMOVE;
}

void keeper_touch(void)
{
	const struct box_spec *spec = keeper.sandbox.spec;
	bool busy = g_hash_table_size(keeper.commands) > 0;

	keeper.last_used_at = g_get_real_time();
	g_clear_handle_id(&idle_timer, g_source_remove);
	if (keeper.sandbox.limits)
		limits_set_busy(keeper.sandbox.limits, busy);
	if (keeper.disk)
		disk_watch_set_busy(keeper.disk, busy);
	if (keeper.reserve && !keeper.end)
		disk_reserve_set_busy(keeper.reserve, busy);
	if (spec->automatic && listener.name)
		utimensat(BOX_KEEPER_RUNTIME_DIRECTORY, listener.name, NULL, 0);
	if (!busy && spec->session && !spec->persistent)
		idle_timer = g_timeout_add(MIN(spec->ttl_sec * 1000, G_MAXINT), on_idle, NULL);
}

static void on_connection(int client, void *user G_GNUC_UNUSED)
{
	client_add(client);
}

static struct box_acceptor acceptor = { .listener = BOX_KEEPER_LISTENER, .take = on_connection };

static void on_socket_lost(void)
{
	keeper_end("the next command starts it again",
		   "the session was ended, because its socket was removed from the runtime directory");
}

static void close_listener(void)
{
	box_socket_watch_stop();
	box_acceptor_stop(&acceptor);
	g_clear_pointer(&listener.name, g_free);
	if (listener.open)
		close(BOX_KEEPER_LISTENER);
}

static gboolean on_sweep(void *user G_GNUC_UNUSED)
{
	if (!keeper.end && scratch_remove_leftovers(&keeper.sandbox))
		box_keeper_remove_dead_sockets();
	if (!keeper.end && has_record())
		box_records_prune(keeper.sandbox.spec);
	return G_SOURCE_REMOVE;
}

static bool noticed;

/* The loop does not turn while a sandbox starts, so there is only the first client. */
static bool report_start(const char *notice)
{
	const struct client *client = keeper.clients->data;
	sigset_t pending;

	if (notice && box_link_backlog(client->link) == 0) {
		box_link_send(client->link, BOX_FRAME_NOTICE, 0, notice, strnlen(notice, LONGEST_NOTICE));
		noticed = true;
	}
	sigpending(&pending);
	return !sigismember(&pending, SIGTERM) &&
	       poll(&(struct pollfd){ BOX_KEEPER_FIRST_CLIENT, POLLRDHUP, 0 }, 1, 0) == 0;
}

static bool start_with_notices(struct sandbox *sandbox, GError **error)
{
	sandbox->report = report_start;
	bool started = sandbox_start(sandbox, error);

	sandbox->report = NULL;
	if (noticed)
		box_link_send(((struct client *)keeper.clients->data)->link, BOX_FRAME_NOTICE, 0, NULL, 0);
	return started;
}

bool keeper_start(const json_t *spec, GError **error)
{
	struct sandbox *sandbox = &keeper.sandbox;

	sandbox->spec = box_spec_from_json(spec);
	if (listener.open) {
		listener.name = box_keeper_socket_name(sandbox->spec->tenant, sandbox->spec->session);
		box_socket_watch_start(listener.name, on_socket_lost);
		directories_hold();
	}
	if (!scratch_create(sandbox, error) || !start_with_notices(sandbox, error) || !network_start(error) ||
	    !keeper_save(error))
		return false;
	if (sandbox->spec->automatic &&
	    fchmodat(BOX_KEEPER_RUNTIME_DIRECTORY, listener.name, BOX_SOCKET_GIVES_WAY | S_IRWXU, 0) < 0)
		return box_fail_errno(error, "cannot mark the session's socket");
	keeper.tag = tag_for_session(g_ascii_strtoull(sandbox->id, NULL, 16));
	if (sandbox->spec->disk_mb)
		keeper.disk = disk_watch_new(sandbox, &disk_handlers);
	keeper.reserve = disk_reserve_new(sandbox, disk_on_stopped);
	keeper.created_at = g_get_real_time();
	keeper.init = box_link_new(g_steal_fd(&sandbox->stream), BOX_FROM_INIT, &init_handlers, NULL);
	if (listener.open)
		box_acceptor_start(&acceptor);
	/* By then the first command is on its way, and need not wait for this. */
	g_idle_add_full(G_PRIORITY_HIGH, on_sweep, NULL, NULL);
	keeper_touch();
	return true;
}

static gboolean on_reason_to_end(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *cause)
{
	keeper_end(NULL, "%s", (const char *)cause);
	return G_SOURCE_REMOVE;
}

/* Its name was made for that server, so nobody will ask for it again. */
static gboolean on_owner_gone(int fd, GIOCondition condition, void *cause)
{
	if (keeper.init && keeper.sandbox.spec->automatic)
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

/* After an idle end nobody is listening, so the log and the session's next caller are told too. */
static void note_unsaved(struct sandbox *sandbox)
{
	g_prefix_error(&sandbox->unsaved, "the sandbox has ended, and its last changes to files may be lost: ");
	box_audit(sandbox->spec, "file", box_audit_outcome(json_pack("{ss}", "action", "sync"), sandbox->unsaved));
	if (sandbox->spec->recorded && sandbox->spec->session)
		box_record_leave_notice(sandbox->spec, sandbox->unsaved->message);
}

static void clean_up(void)
{
	bool isolated = keeper.enforcement && json_is_true(json_object_get(keeper.enforcement, "isolated"));

	close_listener();
	g_clear_handle_id(&idle_timer, g_source_remove);
	g_clear_pointer(&keeper.disk, disk_watch_free);
	g_clear_pointer(&keeper.reserve, disk_reserve_free);
	g_clear_pointer(&keeper.disk_notice, g_free);
	g_clear_pointer(&keeper.init, box_link_free);
	network_stop();
	sandbox_stop(&keeper.sandbox);
	if (keeper.sandbox.unsaved)
		note_unsaved(&keeper.sandbox);
	if (!isolated)
		tag_kill_session(keeper.tag);
	scratch_remove(&keeper.sandbox);
}

int keeper_main(void)
{
	/* These are looked for before anything else can take their numbers. */
	listener.open = adopt(BOX_KEEPER_LISTENER) && adopt(BOX_KEEPER_RUNTIME_DIRECTORY);
	bool owned = adopt(BOX_KEEPER_OWNER);

	if (!adopt(BOX_KEEPER_FIRST_CLIENT) || chdir("/") < 0)
		return EXIT_FAILURE;
	json_set_alloc_funcs(g_malloc, g_free);
	setsid();
	watch_signals();
	if (owned)
		g_unix_fd_add(BOX_KEEPER_OWNER, G_IO_IN, on_owner_gone, "the server that owned the session has ended");
	keeper.commands = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)command_free);
	client_add(BOX_KEEPER_FIRST_CLIENT);
	while (!keeper.end)
		g_main_context_iteration(NULL, TRUE);
	record_end_all();
	clean_up();
	clients_say_goodbye();
	processes_free();
	g_hash_table_remove_all(keeper.commands);
	/* A slow reader still gets the rest of its output. */
	while (keeper.clients)
		g_main_context_iteration(NULL, TRUE);
	return EXIT_SUCCESS;
}
