#include "box-exec/init/relay.h"

#include "box-exec/init/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <termios.h>
#include <unistd.h>

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* Large pipes count against a quota of the user's, so only a command that fills its pipe gets one. */
static void widen_if_filled(int pipe, ssize_t moved)
{
	if (moved == BOX_USUAL_PIPE_SIZE)
		fcntl(pipe, F_SETPIPE_SZ, BOX_MAX_CHUNK);
}

static void acknowledge_input(const struct command *command, size_t bytes)
{
	struct box_ack ack = { STDIN_FILENO, bytes };

	if (bytes > 0 && command->phase == RUNNING)
		stream_send(BOX_FRAME_ACK, command->channel, &ack, sizeof(ack));
}

/* What is dropped is never acknowledged, so the client stops reading an input that nobody wants. */
static void close_input(struct input *input)
{
	close_fd(&input->fd);
	buffer_release(&input->queue);
	*input = (struct input){ .fd = -1 };
}

static void finish_input(struct command *command)
{
	/* A terminal has no end of file but Ctrl-D, which in the middle of a line only sends that line. */
	if (command->tty && write(command->input.fd, "\4\4", command->input.mid_line ? 2 : 1) < 0 && errno == EAGAIN)
		return;
	close_input(&command->input);
}

static void write_input(struct command *command)
{
	struct input *input = &command->input;
	ssize_t written = input->length ? write(input->fd, input->queue.bytes + input->start, input->length) : 0;

	if (written < 0) {
		if (errno != EAGAIN)
			close_input(input);
		return;
	}
	widen_if_filled(input->fd, written);
	input->start += written;
	input->length -= written;
	acknowledge_input(command, written);
	if (input->length == 0 && input->ended)
		finish_input(command);
}

void relay_queue_input(struct command *command, const char *bytes, size_t length)
{
	struct input *input = &command->input;

	if (input->fd < 0)
		return;
	if (input->start > 0 && input->start >= input->length) {
		memmove(input->queue.bytes, input->queue.bytes + input->start, input->length);
		input->start = 0;
	}
	buffer_reserve(&input->queue, input->start + input->length + length);
	memcpy(input->queue.bytes + input->start + input->length, bytes, length);
	input->length += length;
	input->mid_line = bytes[length - 1] != '\n';
	write_input(command);
}

void relay_end_input(struct command *command)
{
	command->input.ended = true;
	if (command->input.fd >= 0)
		write_input(command);
}

/* A line editor, such as a shell's, also turns the echo off, but it reads key by key. */
void relay_report_prompt(const struct command *command)
{
	struct termios modes;
	uint8_t is_password = tcgetattr(command->input.fd, &modes) == 0 && (modes.c_lflag & (ECHO | ICANON)) == ICANON;

	if (command->phase == RUNNING)
		stream_send(BOX_FRAME_PROMPT, command->channel, &is_password, sizeof(is_password));
}

static bool may_read(const struct command *command, const struct output *output)
{
	if (command->phase == LINGERING)
		return output->fd >= 0;
	return output->fd >= 0 && output->credit > 0 && (command->phase == RUNNING || output->pending > 0);
}

/* Whole pages, of any size. */
static _Alignas(65536) char chunk[BOX_MAX_CHUNK];

void relay_release_memory(struct command *commands)
{
	madvise(chunk, sizeof(chunk), MADV_DONTNEED);
	for (struct command *command = commands; command; command = command->next) {
		if (command->input.length == 0) {
			buffer_release(&command->input.queue);
			command->input.start = 0;
		}
	}
}

static void read_output(struct command *command, int index)
{
	struct output *output = &command->outputs[index];
	size_t room = command->phase == LINGERING ? sizeof(chunk) : MIN(sizeof(chunk), output->credit);
	ssize_t got = read(output->fd, chunk, command->phase == DRAINING ? MIN(room, output->pending) : room);

	if (got <= 0) {
		output->pending = 0;
		if (got == 0 || errno != EAGAIN)
			close_fd(&output->fd);
		return;
	}
	memory_is_held |= got > LARGE_TRANSFER;
	if (command->phase == LINGERING)
		return;
	widen_if_filled(output->fd, got);
	output->credit -= got;
	output->pending -= MIN(output->pending, (size_t)got);
	stream_send(index ? BOX_FRAME_STDERR : BOX_FRAME_STDOUT, command->channel, chunk, got);
}

static void drain(struct command *command)
{
	for (int i = 0; i < 2; i++)
		while (may_read(command, &command->outputs[i]))
			read_output(command, i);
	if (command->outputs[0].pending == 0 && command->outputs[1].pending == 0) {
		command->phase = LINGERING;
		stream_send(BOX_FRAME_DONE, command->channel, NULL, 0);
	}
}

void relay_start_draining(struct command *command)
{
	command->phase = DRAINING;
	close_input(&command->input);
	for (int i = 0; i < 2; i++) {
		struct output *output = &command->outputs[i];
		/* A pty does not count what is still on its way, so it is read until empty, within a bound. */
		int waiting = BOX_MAX_CHUNK;

		if (output->fd >= 0 && (command->tty || ioctl(output->fd, FIONREAD, &waiting) == 0))
			output->pending = waiting;
	}
	drain(command);
}

void relay_want(const struct command *command, struct pollfd *fds)
{
	const struct input *input = &command->input;

	fds[0] = (struct pollfd){ input->length || input->ended ? input->fd : -1, POLLOUT, 0 };
	for (int i = 0; i < 2; i++) {
		const struct output *output = &command->outputs[i];

		fds[i + 1] = (struct pollfd){ may_read(command, output) ? output->fd : -1, POLLIN, 0 };
	}
}

void relay_serve(struct command *command, const struct pollfd *fds)
{
	if (command->phase == DRAINING) {
		drain(command);
		return;
	}
	if (fds[0].revents & POLLHUP)
		close_input(&command->input);
	else if (fds[0].revents)
		write_input(command);
	for (int i = 0; i < 2; i++)
		if (fds[i + 1].revents)
			read_output(command, i);
}
