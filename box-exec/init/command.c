#include "box-exec/init/command.h"

#include "box-exec/init/hits.h"
#include "box-exec/init/relay.h"
#include "box-exec/init/spawn.h"
#include "box-exec/init/stream.h"
#include "box-exec/tag.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct command *commands;
uint64_t session_tag;

static struct command *find_channel(uint32_t channel)
{
	struct command *command = commands;

	while (command && command->channel != channel)
		command = command->next;
	return command;
}

static void report_exit(struct command *command)
{
	hits_report(command);
	stream_send(BOX_FRAME_EXITED, command->channel, &command->exit, sizeof(command->exit));
	relay_start_draining(command);
}

static void report_failed_start(struct command *command)
{
	char message[200];

	snprintf(message, sizeof(message), "box: cannot start the command: %s\n", strerror(errno));
	stream_send(BOX_FRAME_STDERR, command->channel, message, strlen(message));
	command->exit.code = EXIT_NOT_STARTED;
	report_exit(command);
}

/* poll refuses more entries than a process may have descriptors: four of box-init's, and three for each command. */
static bool can_poll_all(void)
{
	struct rlimit limit;
	rlim_t entries = 4;

	for (const struct command *command = commands; command; command = command->next)
		entries += 3;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || entries <= limit.rlim_cur)
		return true;
	errno = EMFILE;
	return false;
}

static void start(const struct box_frame *frame, const char *payload)
{
	struct box_spawn spawn;
	const char **strings = box_spawn_parse(payload, frame->length, &spawn);
	struct command *command = malloc(sizeof(*command));

	if (!strings || !command)
		_exit(1);
	*command = (struct command){
		.next = commands,
		.channel = frame->channel,
		.tag = spawn.tag,
		.tty = spawn.tty,
		.hits_before = hits_count(),
		.input.fd = -1,
		.outputs = { { -1, BOX_WINDOW, 0 }, { -1, BOX_WINDOW, 0 } },
	};
	commands = command;
	session_tag = spawn.tag;
	if (!can_poll_all() || !spawn_command(command, &spawn, strings))
		report_failed_start(command);
	free(strings);
}

static void signal_group(const struct command *command, int number)
{
	pid_t foreground = command->tty ? tcgetpgrp(command->outputs[0].fd) : 0;

	/* A child that has only just been forked has no group of its own yet. */
	if (command->pid && kill(foreground > 1 ? -foreground : -command->pid, number) < 0)
		kill(command->pid, number);
}

/* A command that is being ended has exited once the last of its tree has. */
static void check_exit(struct command *command)
{
	if (command->phase != RUNNING)
		return;
	bool tree_lives = command->ending && tag_signal(command->tag, TAG_WHOLE, command->killing ? SIGKILL : 0) > 0;

	if (!command->pid && !tree_lives)
		report_exit(command);
}

static void end_tree(struct command *command, const struct box_signal *signal)
{
	tag_signal(signal->tag, TAG_WHOLE, (int)signal->number);
	/* A stopped process could not act on it. */
	if (signal->number == SIGTERM)
		tag_signal(signal->tag, TAG_WHOLE, SIGCONT);
	if (!command)
		return;
	command->ending = true;
	command->killing |= signal->number == SIGKILL;
	if (command->killing && command->pid) {
		/* These may have shed the tag. */
		kill(-command->pid, SIGKILL);
		kill(command->pid, SIGKILL);
	}
	check_exit(command);
}

static void resize(const struct command *command, const struct box_window *window)
{
	struct winsize size = { .ws_row = window->rows, .ws_col = window->columns };

	ioctl(command->outputs[0].fd, TIOCSWINSZ, &size);
}

static void add_credit(struct command *command, const struct box_ack *ack)
{
	command->outputs[ack->stream == STDERR_FILENO].credit += ack->bytes;
	/* The rest may have gone, and a background job may hold the pipe open: then poll would never report it. */
	if (command->phase == DRAINING)
		relay_serve(command, NULL);
}

void commands_handle(const struct box_frame *frame, const char *payload)
{
	struct command *command = find_channel(frame->channel);

	if (frame->type == BOX_FRAME_SPAWN)
		start(frame, payload);
	else if (frame->type == BOX_FRAME_END)
		end_tree(command, (const struct box_signal *)payload);
	else if (!command)
		return; /* it finished while the frame was on its way */
	else if (frame->type == BOX_FRAME_STDIN)
		relay_queue_input(command, payload, frame->length);
	else if (frame->type == BOX_FRAME_ASK_PROMPT)
		relay_report_prompt(command);
	else if (frame->type == BOX_FRAME_STDIN_END)
		relay_end_input(command);
	else if (frame->type == BOX_FRAME_ACK)
		add_credit(command, (const struct box_ack *)payload);
	else if (frame->type == BOX_FRAME_SIGNAL)
		signal_group(command, (int)((const struct box_signal *)payload)->number);
	else if (frame->type == BOX_FRAME_RESIZE)
		resize(command, (const struct box_window *)payload);
}

static void add_usage(struct box_exit *total, const struct rusage *usage)
{
	uint64_t peak = (uint64_t)usage->ru_maxrss * 1024;

	total->cpu_microseconds += (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 +
				   usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
	if (peak > total->peak_memory_bytes)
		total->peak_memory_bytes = peak;
}

/* The tag is read while the child is still a zombie, so that an orphan's usage goes to the command that made it. */
static void reap(pid_t pid)
{
	uint64_t tag = tag_of(pid);
	struct rusage usage;
	int status;

	if (wait4(pid, &status, 0, &usage) < 0)
		return;
	for (struct command *command = commands; command; command = command->next) {
		if (command->pid == pid || command->tag == tag)
			add_usage(&command->exit, &usage);
		if (command->pid == pid) {
			command->exit.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
			command->pid = 0;
		}
	}
}

void commands_reap(void)
{
	for (siginfo_t child = { 0 }; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid;) {
		/* A process that asked to be traced reports its stops to us, and would be found here for ever. */
		if (child.si_code == CLD_TRAPPED)
			kill(child.si_pid, SIGKILL);
		reap(child.si_pid);
		child.si_pid = 0;
	}
	for (struct command *command = commands; command; command = command->next)
		check_exit(command);
}

void commands_forget_finished(void)
{
	for (struct command **place = &commands; *place;) {
		struct command *command = *place;

		if (command->phase == LINGERING && command->outputs[0].fd < 0 && command->outputs[1].fd < 0) {
			*place = command->next;
			free(command);
		} else {
			place = &command->next;
		}
	}
}
