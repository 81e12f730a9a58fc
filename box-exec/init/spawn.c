#include "box-exec/init/spawn.h"

#include "box-exec/init/set-id.h"
#include "box-exec/tag.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	LONGEST_ARGUMENT = 100 << 10, /* Linux takes 128 KiB */
	SCRIPT_FD = 9,                /* the highest that every shell can name */
};

__attribute__((noreturn)) static void give_up(const char *action, const char *thing)
{
	dprintf(STDERR_FILENO, "box: cannot %s %s: %s\n", action, thing, strerror(errno));
	_exit(EXIT_NOT_STARTED);
}

/* If memory runs out, the kernel is to pick a command and not box-init. */
static void volunteer_for_oom(void)
{
	/* The /proc files of a process that is not dumpable belong to root. */
	prctl(PR_SET_DUMPABLE, 1);
	int fd = open("/proc/self/oom_score_adj", O_WRONLY);

	if (fd < 0 || write(fd, "1000", 4) < 0)
		give_up("write", "oom_score_adj");
	close(fd);
}

static void enter_workdir(char *path)
{
	if (chdir(path) == 0)
		return;
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0777);
		*slash = '/';
	}
	if ((mkdir(path, 0777) < 0 && errno != EEXIST) || chdir(path) < 0)
		give_up("enter the workdir", path);
}

/* A file with no #! line is the shell's to run. glibc's execvp sees to that, and musl's does not. */
static void run_by_shell(const char *const *argv)
{
	static const char *const shell[] = { "/bin/sh", "-c", "exec \"$0\" \"$@\"" };
	size_t count = 0;

	while (argv[count++])
		;
	char **words = malloc(sizeof(shell) + count * sizeof(*argv));

	if (!words)
		return;
	memcpy(mempcpy(words, shell, sizeof(shell)), argv, count * sizeof(*argv));
	execv(words[0], words);
	free(words);
}

__attribute__((noreturn)) static void run_program(const char *const *argv)
{
	execvp(argv[0], (char *const *)argv);
	if (errno == ENOEXEC)
		run_by_shell(argv);
	if (errno != ENOENT) {
		dprintf(STDERR_FILENO, "box: cannot run %s: %s\n", argv[0], strerror(errno));
		_exit(126);
	}
	const char *what = access(argv[0], X_OK) == 0 ? "its interpreter was not found" : "not found";

	dprintf(STDERR_FILENO, "box: %s: %s\nhint: what lies outside the system's directories needs --mount DIR\n",
		argv[0], what);
	_exit(127);
}

/* bash is not looked for on PATH, which is the command's to change. `script` may be NULL. */
__attribute__((noreturn)) static void run_shell(bool bash, const char *first, const char *script)
{
	static const char *const places[] = { "/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", NULL };

	for (const char *const *place = places; bash && *place; place++)
		execl(*place, *place, first, script, NULL);
	run_program((const char *[]){ "/bin/sh", first, script, NULL });
}

/* Text too long for an argument is read from a descriptor, so that stdin stays the command's own. */
__attribute__((noreturn)) static void run_script(const char *script, bool bash)
{
	if (strlen(script) <= LONGEST_ARGUMENT)
		run_shell(bash, "-c", script);
	int fd = memfd_create("script", MFD_CLOEXEC);

	if (fd < 0 || dprintf(fd, "exec %d<&-; %s", SCRIPT_FD, script) < 0 || dup2(fd, SCRIPT_FD) < 0)
		give_up("store", "the shell text");
	run_shell(bash, "/proc/self/fd/9", NULL);
}

__attribute__((noreturn)) static void become_command(const int *ends, const struct box_spawn *spawn,
						     const char **strings)
{
	sigset_t none;

	/* The keeper's stream is on 0 and 1. It goes first, with everything else of box-init's. */
	for (int fd = 0; fd < 3; fd++)
		if (dup2(ends[fd], fd) < 0)
			_exit(EXIT_NOT_STARTED);
	if (!set_id_confine())
		give_up("install", "the seccomp filter");
	if (syscall(SYS_close_range, 3, ~0U, 0) < 0)
		give_up("close", "descriptors");
	if (setsid() < 0 || (spawn->tty && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
		give_up("start", "a process session");
	if (!tag_set(0, spawn->tag))
		give_up("set", "RLIMIT_LOCKS");
	volunteer_for_oom();
	enter_workdir((char *)strings[0]);
	setenv("PWD", strings[0], 1);
	for (const char **variable = strings + 1; *variable; variable++)
		putenv((char *)*variable);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (spawn->arguments)
		run_program(strings + spawn->variables + 2);
	run_script(strings[spawn->variables + 2], spawn->bash);
}

static bool open_pipes(int *ours, int *theirs)
{
	for (int stream = 0; stream < 3; stream++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0)
			return false;
		ours[stream] = ends[stream == 0];
		theirs[stream] = ends[stream != 0];
		fcntl(ours[stream], F_SETFL, O_NONBLOCK);
	}
	return true;
}

static bool open_pty(int *ours, int *theirs, struct box_window window)
{
	struct winsize size = { .ws_row = window.rows, .ws_col = window.columns };

	ours[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
	return ours[0] >= 0 && unlockpt(ours[0]) == 0 && ioctl(ours[0], TIOCSWINSZ, &size) == 0 &&
	       (ours[1] = dup(ours[0])) >= 0 &&
	       (theirs[0] = ioctl(ours[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) >= 0 &&
	       (theirs[1] = dup(theirs[0])) >= 0 && (theirs[2] = dup(theirs[0])) >= 0;
}

static void close_three(const int *fds)
{
	int cause = errno;

	for (int i = 0; i < 3; i++)
		if (fds[i] >= 0)
			close(fds[i]);
	errno = cause;
}

bool spawn_command(struct command *command, const struct box_spawn *spawn, const char **strings)
{
	int ours[] = { -1, -1, -1 }, theirs[] = { -1, -1, -1 };
	bool opened = spawn->tty ? open_pty(ours, theirs, spawn->window) : open_pipes(ours, theirs);
	pid_t pid = opened ? fork() : -1;

	if (pid == 0)
		become_command(theirs, spawn, strings);
	close_three(theirs);
	if (pid < 0) {
		close_three(ours);
		return false;
	}
	/* The child does this too, but may not have got that far when it is to be ended. */
	tag_set(pid, spawn->tag);
	command->pid = pid;
	command->input.fd = ours[0];
	command->outputs[0].fd = ours[1];
	command->outputs[1].fd = ours[2];
	return true;
}
