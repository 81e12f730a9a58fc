/* box-init: the first process of a sandbox. It starts commands, relays their streams and reaps them. */
#include "box-exec/channels.h"
#include "box-exec/init/allocation.h"
#include "box-exec/init/command.h"
#include "box-exec/init/confine.h"
#include "box-exec/init/hits.h"
#include "box-exec/init/listen.h"
#include "box-exec/init/mount-report.h"
#include "box-exec/init/relay.h"
#include "box-exec/init/remote/station.h"
#include "box-exec/init/set-id.h"
#include "box-exec/init/stream.h"
#include "box-exec/init/wall.h"
#include "box-exec/tag.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	QUIET_MS = 1000,
	OWN_FDS = 5, /* in the poll set, before those of the commands */
};

/* An ignored signal stays ignored across exec. box-init blocks them all instead, and its children unblock them. */
static int take_over_signals(void)
{
	/* All zeros is SIG_DFL. The C library would refuse the two signals that it reserves, yet make(1) ignores one.
	 */
	static const uint64_t default_action[8];
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	for (int number = 1; number < NSIG; number++)
		syscall(SYS_rt_sigaction, number, default_action, NULL, (size_t)(NSIG - 1) / 8);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static size_t count_commands(void)
{
	size_t count = 0;

	for (const struct command *command = commands; command; command = command->next)
		count++;
	return count;
}

static void release_memory(void)
{
	stream_release_memory();
	relay_release_memory(commands);
#ifdef __GLIBC__
	malloc_trim(0);
#endif
	memory_is_held = false;
}

static void take_frame(const struct box_frame *frame, const char *payload)
{
	if (frame->type == BOX_FRAME_WALL)
		wall_raise(frame, payload);
	else if (frame->type == BOX_FRAME_ALLOCATE)
		allocation_take_answer(payload);
	else if (!channels_is_frame(frame))
		commands_handle(frame, payload);
	else if (!channels_take_frame(frame, payload))
		stream_send(BOX_FRAME_RESET, frame->channel, NULL, 0);
}

/* One turn of the loop. Returns false when it is time to go. */
static bool serve(int children, struct pollfd *fds)
{
	struct signalfd_siginfo child;
	struct pollfd *next = fds + OWN_FDS;

	fds[0] = (struct pollfd){ STDIN_FILENO, POLLIN, 0 };
	fds[1] = (struct pollfd){ children, POLLIN, 0 };
	fds[2] = (struct pollfd){ set_id_fd(), POLLIN, 0 };
	fds[3] = (struct pollfd){ channels_fd(), POLLIN, 0 };
	fds[4] = (struct pollfd){ wall_fd(), POLLIN, 0 };
	for (const struct command *command = commands; command; command = command->next, next += 3)
		relay_want(command, next);
	int ready = poll(fds, next - fds, memory_is_held ? QUIET_MS : -1);

	if (ready == 0)
		release_memory();
	if (ready <= 0)
		return ready == 0 || errno == EINTR;
	next = fds + OWN_FDS;
	for (struct command *command = commands; command; command = command->next, next += 3)
		relay_serve(command, next);
	if (fds[3].revents)
		channels_serve();
	if (fds[4].revents)
		wall_serve();
	if (fds[1].revents && read(children, &child, sizeof(child)) > 0)
		commands_reap();
	if (fds[2].revents)
		set_id_serve();
	if (fds[0].revents && !stream_receive(take_frame))
		return false;
	commands_forget_finished();
	return true;
}

static const char *prepare(bool confined, bool root, int *children)
{
	umask(022);
	channels_send = stream_send;
	*children = take_over_signals();
	if (*children < 0)
		return "cannot watch for child processes";
	if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
		return "cannot adopt orphans";
	return confined ? confine(root) : NULL;
}

static int run(int argc, char **argv, bool is_remote)
{
	bool confined = argc < 2 || strcmp(argv[1], "--unconfined") != 0;
	bool root = argc >= 2 && strcmp(argv[1], "--root") == 0;
	int children;

	if (argc >= 2 && strcmp(argv[1], "--listen") == 0)
		return !listen_for_proxy(argv + 2);
	allocation_is_watched = !is_remote;
	hits_wanted = argc >= 2 && strcmp(argv[1], "--container") == 0;
	if (isatty(STDIN_FILENO) || (!hits_wanted && argc > (confined && !root ? 1 : 2))) {
		fputs("box-init is the first process of a sandbox, and only box starts it; see box-init(8)\n", stderr);
		return 2;
	}
	if (hits_wanted && !is_remote && !mount_report_write(argv + 2))
		return 1;
	const char *failed_step = prepare(confined, root, &children);

	if (failed_step) {
		char message[300];

		snprintf(message, sizeof(message), "%s: %s", failed_step, strerror(errno));
		stream_send(BOX_FRAME_FAILED, 0, message, strlen(message));
		return 1;
	}
	stream_send(BOX_FRAME_READY, 0, NULL, 0);
	struct buffer poll_set = { 0 };

	do
		buffer_reserve(&poll_set, (OWN_FDS + 3 * count_commands()) * sizeof(struct pollfd));
	while (serve(children, (struct pollfd *)poll_set.bytes));
	buffer_release(&poll_set);
	/* The end of PID 1 takes its whole namespace along. */
	if (getpid() != 1)
		tag_kill_session(session_tag);
	return 0;
}

static bool has_argument(char *const *argv, int index, const char *name)
{
	return argv[index] && strcmp(argv[index], name) == 0;
}

static int run_remotely(int argc, char **argv)
{
	bool files_apart = has_argument(argv, 3, "--files-apart");
	int taken = 2 + files_apart;

	if (!station_start((int)strtol(argv[2], NULL, 10), files_apart)) {
		perror("box-init: cannot listen for box");
		return 1;
	}
	int status = run(argc - taken, argv + taken, true);

	/* Why it has failed is yet to reach box. */
	while (status != 0 && read(STDIN_FILENO, &(char){ 0 }, 1) > 0)
		;
	_exit(status); /* exit would wait for the streams that another thread is reading */
}

int main(int argc, char **argv)
{
	if (argc >= 3 && has_argument(argv, 1, "--remote"))
		return run_remotely(argc, argv);
	if (argc == 3 && has_argument(argv, 1, "--attach"))
		return !station_attach((int)strtol(argv[2], NULL, 10));
	if (argc == 2 && has_argument(argv, 1, "--files"))
		return !station_serve_files();
	return run(argc, argv, false);
}
