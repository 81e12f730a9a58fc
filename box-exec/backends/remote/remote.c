#include "box-exec/backends/remote/remote.h"

#include "box-exec/backends/remote/bridge.h"
#include "box-exec/backends/remote/tunnel.h"
#include "common/base/file.h"
#include "common/spec/protect.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum {
	TICK_US = 200000,
	TICKS_BEFORE_NOTICE = 10,
	FAREWELL_MS = 5000,
	LAST_SYNC_US = 40 * G_USEC_PER_SEC, /* the keeper waits a minute for this program's exit */
};

static struct {
	struct remote_sandbox sandbox;
	struct mirror *mirror;
	struct tunnel *tunnel;
	int files;             /* the mirror's socket */
	GAsyncQueue *finished; /* of threads that the first one waits for */
	GString *notes;
	bool bridged, keeper_gone;
	_Atomic bool is_stuck;
} remote;

int remote_cancel_fd(void)
{
	static gsize made;
	static int cancel;

	if (g_once_init_enter(&made)) {
		cancel = eventfd(0, EFD_CLOEXEC);
		g_once_init_leave(&made, 1);
	}
	return cancel;
}

void remote_give_up(void)
{
	eventfd_write(remote_cancel_fd(), 1);
}

bool remote_prepare(GError **error)
{
	return box_protect_check_unreachable(provider.spec, error);
}

bool remote_add_mount(const struct box_mount *mount, GError **error)
{
	return mirror_check_mount(mount, error); /* the next command's round does the rest */
}

bool remote_check(GError **error)
{
	for (guint i = 0; i < provider.spec->mounts->len; i++)
		if (!mirror_check_mount(provider.spec->mounts->pdata[i], error))
			return false;
	return remote_prepare(error);
}

static bool synchronise(enum mirror_aim aim, GError **error)
{
	g_autoptr(GPtrArray) mounts = mirror_list_mounts(provider.spec);
	g_autoptr(GPtrArray) guards = box_protect_plan(provider.spec, false, error);

	return guards && mirror_sync(remote.mirror, mounts, guards, aim, remote.notes, error);
}

static void *send_workspace(void *error)
{
	synchronise(MIRROR_SEND, error);
	g_async_queue_push(remote.finished, &remote);
	return NULL;
}

/* The first upload is part of the start, so that it is not part of the first command's timeout. */
static bool send_with_notices(GError **error)
{
	GThread *thread = g_thread_new("first-sync", send_workspace, error);

	for (int tick = 0; !g_async_queue_timeout_pop(remote.finished, TICK_US); tick++)
		if (provider_is_abandoned())
			remote_give_up();
		else if (tick >= TICKS_BEFORE_NOTICE)
			provider_notice("sending the workspace to %s", remote.sandbox.name);
	g_thread_join(thread);
	return !*error;
}

static void close_tunnel(GError **error)
{
	remote_give_up();
	if (remote.tunnel)
		tunnel_free(g_steal_pointer(&remote.tunnel), error);
}

bool remote_start(const struct remote_sandbox *sandbox, GError **error)
{
	g_autoptr(GError) failure = NULL, cause = NULL;
	int sockets[LANE_COUNT];

	remote.sandbox = *sandbox;
	remote.tunnel = tunnel_open(&remote.sandbox, remote_cancel_fd(), sockets, error);
	if (!remote.tunnel)
		return false;
	BOX_AUTO_FD int frames = sockets[LANE_FRAMES];

	remote.files = sockets[LANE_FILES];
	remote.mirror = mirror_new(&remote.sandbox, remote.files, provider.scratch_path, &failure);
	if (!remote.mirror || !send_with_notices(&failure)) {
		box_close_fd(&frames);
		close_tunnel(&cause);
		g_propagate_error(error, cause ? g_steal_pointer(&cause) : g_steal_pointer(&failure));
		return false;
	}
	bridge_start(STDIN_FILENO, g_steal_fd(&frames), remote.mirror, provider.spec, remote.notes);
	remote.bridged = true;
	return true;
}

static gboolean on_request(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *operations)
{
	remote.keeper_gone = !provider_serve(operations);
	return !remote.keeper_gone;
}

/* The tunnel tells box-init, whose end takes all processes along, and hangs up once the connection has ended. */
static void end_processes(void)
{
	shutdown(remote.files, SHUT_WR);
	poll(&(struct pollfd){ remote.files, 0, 0 }, 1, FAREWELL_MS);
}

static void *fetch_last_changes(void *user G_GNUC_UNUSED)
{
	bool wanted = bridge_may_have_changes();
	g_autoptr(GError) failure = NULL;

	bridge_stop();
	if (wanted && !synchronise(MIRROR_FETCH_ONLY, &failure)) {
		if (remote.is_stuck) {
			g_clear_error(&failure);
			box_fail(&failure, BOX_SESSION_LOST, NULL, "box-init no longer answers from %s",
				 remote.sandbox.name);
		}
		box_refine(&failure, BOX_SESSION_LOST, "check the workspace, and run again what is missing from it");
		provider_report_unsaved(failure);
	}
	if (remote.sandbox.lingers)
		end_processes();
	g_async_queue_push(remote.finished, &remote);
	return NULL;
}

static void sync_before_exit(void)
{
	GThread *thread = g_thread_new("last-sync", fetch_last_changes, NULL);
	gint64 deadline = g_get_monotonic_time() + LAST_SYNC_US;

	while (!g_async_queue_timeout_pop(remote.finished, TICK_US) && g_get_monotonic_time() < deadline &&
	       !remote.is_stuck)
		remote.is_stuck = tunnel_is_stuck(remote.tunnel);
	remote_give_up();
	g_thread_join(thread);
}

void remote_serve(const struct provider_operations *operations)
{
#ifdef M_ARENA_MAX
	mallopt(M_ARENA_MAX, 1); /* the threads mostly wait, and each would keep a heap of its own */
#endif
	remote.finished = g_async_queue_new();
	remote.notes = g_string_new(NULL);
	g_unix_fd_add(PROVIDER_CONTROL, G_IO_IN, on_request, (void *)operations);
	while (!remote.keeper_gone) {
		g_main_context_iteration(NULL, TRUE);
		if (remote.bridged && bridge_state() == BRIDGE_SANDBOX_GONE) {
			remote.bridged = false;
			remote_give_up();
			bridge_pass_on_rest();
			shutdown(STDOUT_FILENO, SHUT_RDWR);
			bridge_stop();
		}
	}
	if (remote.bridged)
		sync_before_exit();
	close_tunnel(NULL);
	g_clear_pointer(&remote.mirror, mirror_free);
}
