/* It uses dnotify for the reason that common/client/socket-watch.c gives, and with another signal. */
#include "box-exec/keeper/tripwire.h"

#include "common/base/file.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
	MOST_DIRECTORIES = 64
};

static GHashTable *stamps;      /* by path */
static GHashTable *directories; /* path to descriptor */

static void *stamp(const char *path)
{
	struct stat st;

	return GSIZE_TO_POINTER(lstat(path, &st) == 0 ? st.st_ino + st.st_size + st.st_ctim.tv_nsec : 0);
}

/* dnotify does not say which name it was, and git makes lock files all the time. */
static gboolean on_signal(int fd, GIOCondition condition G_GNUC_UNUSED, void *tripped)
{
	struct signalfd_siginfo signal;
	GHashTableIter each;
	bool changed = false;
	void *path, *before;

	if (read(fd, &signal, sizeof(signal)) < 0)
		return G_SOURCE_CONTINUE;
	g_hash_table_iter_init(&each, stamps);
	while (g_hash_table_iter_next(&each, &path, &before)) {
		void *now = stamp(path);

		changed |= now != before;
		g_hash_table_iter_replace(&each, now);
	}
	if (changed)
		((void (*)(void))tripped)();
	return G_SOURCE_CONTINUE;
}

static void close_directory(void *fd)
{
	close(GPOINTER_TO_INT(fd));
}

static void start(void (*tripped)(void))
{
	sigset_t signals;

	stamps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	directories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_directory);
	sigemptyset(&signals);
	sigaddset(&signals, SIGURG);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	g_unix_fd_add(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), G_IO_IN, on_signal, (void *)tripped);
}

static bool listen_to(const char *directory)
{
	if (g_hash_table_contains(directories, directory))
		return true;
	if (g_hash_table_size(directories) == MOST_DIRECTORIES)
		return false;
	BOX_AUTO_FD int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_NOTIFY, DN_MULTISHOT | DN_CREATE | DN_MODIFY) < 0)
		return false;
	return g_hash_table_insert(directories, g_strdup(directory), GINT_TO_POINTER(g_steal_fd(&fd)));
}

void tripwire_add(const char *path, void (*tripped)(void))
{
	g_autofree char *directory = g_path_get_dirname(path);

	if (!stamps)
		start(tripped);
	if (listen_to(directory))
		g_hash_table_insert(stamps, g_strdup(path), stamp(path));
	listen_to(path); /* if it is a directory */
}

void tripwire_clear(void)
{
	if (!stamps)
		return;
	g_hash_table_remove_all(stamps);
	g_hash_table_remove_all(directories);
}
