#include "common/base/spawn.h"

#include "common/base/file.h"
#include "common/base/program.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A frame that never returns would leave AddressSanitizer's marks on the parent's stack. */
#define ENDS_IN_EXEC __attribute__((no_sanitize("address")))

/* Shared with the child, while the parent is suspended. */
struct start {
	const struct box_spawning *spawn;
	char **argv;
	int *fds;
	sigset_t mask;
	pid_t parent, pid;
	int failure; /* an errno */
	GError *refusal;
};

/* No handler may run in the parent's memory, and what box ignores for its own sake the program must not. */
static void reset_signals(void)
{
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;

		if (number == SIGPIPE || number == SIGCHLD || number == SIGINT || number == SIGTERM ||
		    number == SIGHUP ||
		    (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
		     action.sa_handler != SIG_IGN))
			signal(number, SIG_DFL);
	}
}

/* Those that are in the way of another are moved aside first. */
static bool place_descriptors(int *fds, int count)
{
	for (int i = 0; i < count; i++) {
		if (fds[i] < 0 && i <= STDERR_FILENO && (fds[i] = open("/dev/null", O_RDWR)) < 0)
			return false;
		if (fds[i] >= 0 && fds[i] < count && (fds[i] = fcntl(fds[i], F_DUPFD, count)) < 0)
			return false;
	}
	for (int i = 0; i < count; i++)
		if (fds[i] < 0)
			close(i);
		else if (dup2(fds[i], i) < 0)
			return false;
	return close_range(count, ~0U, 0) == 0;
}

ENDS_IN_EXEC static int run_program(void *data)
{
	struct start *start = data;
	const struct box_spawning *spawn = start->spawn;

	reset_signals();
	if (spawn->death_signal && (prctl(PR_SET_PDEATHSIG, spawn->death_signal) < 0 || getppid() != start->parent))
		return EXIT_FAILURE;
	if (place_descriptors(start->fds, spawn->fd_count) && sigprocmask(SIG_SETMASK, &start->mask, NULL) == 0 &&
	    (!spawn->prepare || spawn->prepare(spawn->user, &start->refusal)))
		execve(start->argv[0], start->argv, spawn->env ?: environ);
	start->failure = errno ?: EINVAL;
	return EXIT_FAILURE;
}

static pid_t run_in_child(int (*run)(void *data), struct start *start, char *stack_top)
{
	pid_t pid = clone(run, stack_top, CLONE_VM | CLONE_VFORK | SIGCHLD, start);

	if (pid < 0)
		start->failure = errno;
	return pid;
}

static int run_orphan(void *data)
{
	_Alignas(16) char stack[32 << 10];
	struct start *start = data;

	start->pid = run_in_child(run_program, start, stack + sizeof(stack));
	return 0;
}

static void launch(struct start *start)
{
	_Alignas(16) char stack[64 << 10];
	bool detached = start->spawn->detached;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &start->mask);
	pid_t child = run_in_child(detached ? run_orphan : run_program, start, stack + sizeof(stack));

	pthread_sigmask(SIG_SETMASK, &start->mask, NULL);
	if (child > 0 && (detached || start->failure))
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	if (!detached)
		start->pid = child;
}

bool box_spawn(const struct box_spawning *spawn, pid_t *pid, GError **error)
{
	const char *name = spawn->argv[0];
	g_autofree char *path = strchr(name, '/') ? g_strdup(name) : box_program_path(name);
	g_autofree char **argv = g_memdup2(spawn->argv, (g_strv_length((char **)spawn->argv) + 1) * sizeof(char *));
	g_autofree int *fds = g_memdup2(spawn->fds, spawn->fd_count * sizeof(int));
	struct start start = { .spawn = spawn, .argv = argv, .fds = fds, .parent = getpid() };
	int ends[2] = { -1, -1 };

	if (!path)
		return box_fail(error, spawn->code, "install box again", "the program %s is missing", name);
	if (spawn->output && pipe2(ends, O_CLOEXEC) < 0)
		return box_fail_errno(error, "cannot make a pipe for %s", name);
	BOX_AUTO_FD int ours = ends[0], theirs = ends[1];

	argv[0] = path;
	if (spawn->output)
		fds[STDOUT_FILENO] = theirs;
	launch(&start);
	g_autoptr(GError) refusal = start.refusal;

	if (start.failure)
		return box_fail(error, spawn->code, NULL, "cannot run %s: %s", name,
				refusal ? refusal->message : g_strerror(start.failure));
	if (pid)
		*pid = start.pid;
	if (spawn->output)
		*spawn->output = g_steal_fd(&ours);
	return true;
}

GString *box_spawn_and_wait(struct box_spawning spawn, int *status, GError **error)
{
	int output = -1;
	pid_t pid = 0;

	spawn.output = &output;
	if (!box_spawn(&spawn, &pid, error))
		return NULL;
	GString *text = box_read_all(output, 1 << 20);

	box_close_fd(&output);
	if (TEMP_FAILURE_RETRY(waitpid(pid, status, 0)) < 0)
		*status = -1;
	return text ?: g_string_new(NULL);
}

bool box_socket_pair(int type, int *ours, int *theirs, GError **error)
{
	int ends[2];

	if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
		return box_fail_errno(error, "cannot make a pair of sockets");
	*ours = ends[0];
	*theirs = ends[1];
	return true;
}

char **box_environment_of(const char *const *names)
{
	char **env = g_new0(char *, 1);

	for (; *names; names++)
		if (g_getenv(*names))
			env = g_environ_setenv(env, *names, g_getenv(*names), TRUE);
	return env;
}

const char *box_getenv(const char *name)
{
	const char *value = g_getenv(name);

	return value && *value ? value : NULL;
}
