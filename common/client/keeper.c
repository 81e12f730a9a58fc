#include "common/client/keeper.h"

#include "common/base/file.h"
#include "common/base/spawn.h"
#include "common/client/crowd.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define SUFFIX ".sock"

/* Keepers watch the reading end. The writing end stays open until this process is gone. */
static int owner_pipe[2] = { -1, -1 };

bool box_keeper_own_sessions(GError **error)
{
	return pipe2(owner_pipe, O_CLOEXEC) == 0 || box_fail_errno(error, "cannot make a pipe");
}

void box_keeper_set_owner(int reading_end)
{
	owner_pipe[0] = reading_end;
}

char *box_keeper_socket_name(const char *tenant, const char *session)
{
	g_autofree char *key = g_strdup_printf("%s/%s", tenant ? tenant : "", session);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);

	return g_strdup_printf("%.32s" SUFFIX, digest);
}

/* An address holds 107 bytes. Going through the descriptor makes the directory's own path irrelevant. */
static int open_socket(int directory, const char *name, int flags, bool listening)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const struct sockaddr *generic = (const struct sockaddr *)&address;
	BOX_AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

	g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", directory, name);
	if (fd < 0)
		return -1;
	if (listening ? bind(fd, generic, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0
		      : TEMP_FAILURE_RETRY(connect(fd, generic, sizeof(address))) < 0)
		return -1;
	return g_steal_fd(&fd);
}

GPtrArray *box_keeper_list_sockets(GError **error)
{
	BOX_AUTO_FD int directory = box_open_runtime_directory(error);
	GPtrArray *names = directory < 0 ? NULL : box_list_runtime_directory(directory, SUFFIX);

	if (directory >= 0 && !names)
		box_fail_errno(error, "cannot list the runtime directory");
	return names;
}

/* The directory must be locked, or a socket that is bound and not yet listening would pass for dead. */
static guint remove_dead(int directory, const GPtrArray *names)
{
	guint alive = 0;

	for (guint i = 0; names && i < names->len; i++) {
		BOX_AUTO_FD int fd = open_socket(directory, names->pdata[i], SOCK_NONBLOCK, false);

		if (fd < 0 && (errno == ECONNREFUSED || errno == ENOENT))
			unlinkat(directory, names->pdata[i], 0);
		else
			alive++;
	}
	return alive;
}

/* Looking for the dead wakes every keeper. Returns -1 if the directory cannot be listed. */
static gint64 count_sessions(int directory, gint64 most_unchecked)
{
	g_autoptr(GPtrArray) names = box_list_runtime_directory(directory, SUFFIX);

	if (!names)
		return -1;
	return names->len <= most_unchecked ? names->len : remove_dead(directory, names);
}

static void recount(gint64 most_unchecked)
{
	BOX_AUTO_FD int directory = box_open_runtime_directory(NULL);

	if (directory >= 0 && flock(directory, LOCK_EX) == 0)
		box_crowd_set_size(directory, MAX(count_sessions(directory, most_unchecked), 0));
}

void box_keeper_remove_dead_sockets(void)
{
	recount(0);
}

void box_keeper_count_sessions(void)
{
	recount(G_MAXINT64);
}

static int connect_at(int directory, const char *name, GError **error)
{
	int fd = open_socket(directory, name, 0, false);

	if (fd < 0 && (errno == ENOENT || errno == ECONNREFUSED))
		box_fail(error, BOX_SESSION_NOT_FOUND, "`box session list` shows those that are",
			 "the session is not running");
	else if (fd < 0)
		box_fail_errno(error, "cannot reach the session");
	return fd;
}

int box_keeper_connect(const char *socket_name, GError **error)
{
	BOX_AUTO_FD int directory = box_open_runtime_directory(error);

	return directory < 0 ? -1 : connect_at(directory, socket_name, error);
}

static int spawn_detached(const char *const *argv, int listener, int directory, int owner, GError **error)
{
	BOX_AUTO_FD int ours = -1, theirs = -1;

	if (!box_socket_pair(SOCK_STREAM, &ours, &theirs, error))
		return -1;
	struct box_spawning spawn = {
		argv,
		BOX_SPAWN_FDS(
			-1, -1, -1, [BOX_KEEPER_FIRST_CLIENT] = theirs, [BOX_KEEPER_LISTENER] = listener,
			[BOX_KEEPER_RUNTIME_DIRECTORY] = directory, [BOX_KEEPER_OWNER] = listener < 0 ? -1 : owner),
		.detached = true, .code = BOX_NOT_FOUND
	};

	return box_spawn(&spawn, NULL, error) ? g_steal_fd(&ours) : -1;
}

/* Like the owner's pipe, a pidfd becomes readable at the owner's end. No child that it has forked can put that off. */
static int open_owner(const char *text, GError **error)
{
	gint64 pid = 0;
	int fd = g_ascii_string_to_signed(text, 10, 1, G_MAXINT, &pid, NULL)
			 ? (int)syscall(SYS_pidfd_open, (pid_t)pid, 0)
			 : -1;

	if (fd < 0)
		box_fail(error, BOX_BAD_CONFIG, "give the id of a running process",
			 "cannot watch the process \"%s\" that BOX_OWNER_PID names: %s", text,
			 g_strerror(pid ? errno : EINVAL));
	return fd;
}

static int spawn_keeper(int listener, int directory, GError **error)
{
	const char *named = listener >= 0 && owner_pipe[0] < 0 ? box_getenv("BOX_OWNER_PID") : NULL;
	BOX_AUTO_FD int owner = named ? open_owner(named, error) : -1;

	if (named && owner < 0)
		return -1;
	return spawn_detached((const char *[]){ "box-exec", "--keeper", NULL }, listener, directory,
			      named ? owner : owner_pipe[0], error);
}

static bool take_place(int directory, GError **error)
{
	gint64 limit = box_config_int("limits.max_sessions");

	if (box_crowd_admit(directory, limit))
		return true;
	gint64 count = count_sessions(directory, limit - 1);

	if (count < 0)
		return box_fail_errno(error, "cannot list the runtime directory");
	if (count < limit) {
		box_crowd_set_size(directory, count + 1);
		return true;
	}
	return box_fail(error, BOX_CAPACITY, "stop one with `box session stop`, or raise box.limits.max_sessions",
			"the limit of %" G_GINT64_FORMAT " sessions (box.limits.max_sessions) has been reached", limit);
}

static bool connect_if_running(int directory, const char *name, int *fd, GError **error)
{
	g_autoptr(GError) failure = NULL;

	*fd = connect_at(directory, name, &failure);
	if (box_error_is(failure, BOX_SESSION_NOT_FOUND))
		return false;
	if (failure)
		g_propagate_error(error, g_steal_pointer(&failure));
	return true;
}

/* Sets *listener if this client is the one to start the session, and else *fd. The directory is locked. */
static void claim_name(int directory, const char *name, int *listener, int *fd, GError **error)
{
	if (connect_if_running(directory, name, fd, error))
		return;
	unlinkat(directory, name, 0);
	if (g_str_has_suffix(name, SUFFIX) && !take_place(directory, error))
		return;
	*listener = open_socket(directory, name, SOCK_NONBLOCK, true);
	if (*listener < 0)
		box_fail_errno(error, "cannot make a socket in the runtime directory");
}

/* The socket listens before its keeper exists, so clients that race with this one simply queue on it. */
int box_connect_or_spawn(const char *socket_name, const char *const *argv, GError **error)
{
	BOX_AUTO_FD int directory = box_open_runtime_directory(error), listener = -1;
	int fd = -1;

	if (directory < 0 || connect_if_running(directory, socket_name, &fd, error))
		return fd;
	if (TEMP_FAILURE_RETRY(flock(directory, LOCK_EX)) < 0) {
		box_fail_errno(error, "cannot lock the runtime directory");
		return -1;
	}
	claim_name(directory, socket_name, &listener, &fd, error);
	flock(directory, LOCK_UN);
	if (listener < 0)
		return fd;
	fd = argv ? spawn_detached(argv, listener, directory, -1, error) : spawn_keeper(listener, directory, error);
	if (fd < 0)
		unlinkat(directory, socket_name, 0);
	return fd;
}

static bool keep_only(int client)
{
	if (dup2(client, BOX_KEEPER_FIRST_CLIENT) < 0 || close_range(BOX_KEEPER_FIRST_CLIENT + 1, ~0U, 0) < 0)
		return false;
	BOX_AUTO_FD int null = open("/dev/null", O_RDWR);

	return dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 && dup2(null, STDERR_FILENO) >= 0;
}

int box_keeper_start_single(int (*keeper_main)(void), GError **error)
{
	BOX_AUTO_FD int ours = -1, theirs = -1;

	if (!keeper_main)
		return spawn_keeper(-1, -1, error);
	if (!box_socket_pair(SOCK_STREAM, &ours, &theirs, error))
		return -1;
	pid_t pid = fork();

	if (pid == 0)
		_exit(keep_only(theirs) ? keeper_main() : EXIT_FAILURE);
	if (pid < 0) {
		box_fail_errno(error, "cannot start the keeper");
		return -1;
	}
	return g_steal_fd(&ours);
}
