/*
 * It uses dnotify, because a user may have only 128 inotify instances, and editors need those. dnotify wakes every
 * watcher for each name that comes or goes, so in a crowd the watchers look now and then instead.
 */
#include "common/client/socket-watch.h"

#include "common/base/file.h"
#include "common/client/crowd.h"
#include "common/client/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

enum {
	/* dnotify does not say which name it was, so a burst of changes would wake every watcher for each. */
	SHORTEST_INTERVAL_MS = 250,
	POLL_INTERVAL_MS = 2000, /* where the kernel has no dnotify */
	CROWD_INTERVAL_MS = 60 * 1000,
};

static struct {
	char *name, *path;
	struct stat socket;
	void (*lost)(void);
	int directory, parent, signals;
	gint64 checked_at;
	guint source;
} watch;

static bool is_ours(const struct stat *st)
{
	return box_same_file(st, &watch.socket);
}

static bool is_lost(void)
{
	struct stat st;

	return stat(watch.path, &st) == 0 ? !is_ours(&st) : errno == ENOENT || errno == ENOTDIR;
}

static gboolean check(void *user);

static gboolean on_change(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *user G_GNUC_UNUSED)
{
	gint64 since_ms = (g_get_monotonic_time() - watch.checked_at) / G_TIME_SPAN_MILLISECOND;

	/* Until the signal is read, further ones merge with it and wake nobody. */
	watch.source = g_timeout_add((guint)MAX(SHORTEST_INTERVAL_MS - since_ms, 0), check, NULL);
	return G_SOURCE_REMOVE;
}

/* The runtime directory itself may be moved away. In a parent such as /tmp, removals are too common to listen to. */
static void watch_parent(void)
{
	struct stat st;

	watch.parent = openat(BOX_KEEPER_RUNTIME_DIRECTORY, "..", O_RDONLY | O_CLOEXEC);
	if (watch.parent >= 0 && fstat(watch.parent, &st) == 0)
		fcntl(watch.parent, F_NOTIFY, DN_MULTISHOT | (st.st_mode & S_ISVTX ? DN_RENAME : DN_DELETE));
}

static bool start_listening(void)
{
	if (watch.directory >= 0 || watch.signals < 0)
		return watch.directory >= 0;
	/* The signal goes to the owner of an open file, and the inherited one is shared. */
	watch.directory = openat(BOX_KEEPER_RUNTIME_DIRECTORY, ".", O_RDONLY | O_CLOEXEC);
	if (watch.directory < 0 || fcntl(watch.directory, F_NOTIFY, DN_MULTISHOT | DN_DELETE | DN_CREATE) < 0) {
		box_close_fd(&watch.directory);
		return false;
	}
	watch_parent();
	return true;
}

static void stop_listening(void)
{
	box_close_fd(&watch.directory);
	box_close_fd(&watch.parent);
}

static gboolean check(void *user G_GNUC_UNUSED)
{
	struct signalfd_siginfo signal;

	if (read(watch.signals, &signal, sizeof(signal)) > 0)
		watch.checked_at = g_get_monotonic_time();
	bool crowded = box_crowd_exists(BOX_KEEPER_RUNTIME_DIRECTORY), listens = !crowded && start_listening();

	if (crowded)
		stop_listening();
	watch.source = 0;
	if (is_lost())
		watch.lost();
	else if (listens)
		watch.source = g_unix_fd_add(watch.signals, G_IO_IN, on_change, NULL);
	else
		watch.source = g_timeout_add(crowded ? CROWD_INTERVAL_MS : POLL_INTERVAL_MS, check, NULL);
	return G_SOURCE_REMOVE;
}

void box_socket_watch_start(const char *name, void (*lost)(void))
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", BOX_KEEPER_RUNTIME_DIRECTORY);
	g_autofree char *directory = g_file_read_link(link, NULL);
	sigset_t signals;

	watch.name = g_strdup(name);
	watch.path = g_build_filename(directory ? directory : link, name, NULL);
	watch.lost = lost;
	fstatat(BOX_KEEPER_RUNTIME_DIRECTORY, name, &watch.socket, 0);
	sigemptyset(&signals);
	sigaddset(&signals, SIGIO);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	watch.signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	watch.directory = watch.parent = -1;
	watch.source = g_timeout_add(0, check, NULL);
}

void box_socket_watch_stop(void)
{
	struct stat st;

	if (!watch.name)
		return;
	g_clear_handle_id(&watch.source, g_source_remove);
	stop_listening();
	box_close_fd(&watch.signals);
	if (fstatat(BOX_KEEPER_RUNTIME_DIRECTORY, watch.name, &st, 0) == 0 && is_ours(&st))
		unlinkat(BOX_KEEPER_RUNTIME_DIRECTORY, watch.name, 0);
	g_clear_pointer(&watch.name, g_free);
	g_clear_pointer(&watch.path, g_free);
}
