#include "box-exec/keeper/command.h"

#include "box-exec/keeper/frame-queue.h"
#include "box-exec/keeper/ring.h"
#include "box-exec/keeper/session.h"
#include "box-exec/keeper/undo.h"

#include <signal.h>

enum {
	WAIT_BEFORE_TERM_MS = 500,
	WAIT_BEFORE_KILL_MS = 5000,
	WAIT_AFTER_TIMEOUT_MS = 2000,
	WAIT_BEFORE_GIVING_UP_MS = 10000,
};

static void send_to_init(const struct command *command, enum box_frame_type type, const void *payload, size_t length)
{
	if (command->held)
		frame_queue_add(command->held, &(struct box_frame){ length, command->channel, type }, payload);
	else
		keeper_send(type, command->channel, payload, length);
}

struct limit_hits command_count_hits(void)
{
	return keeper.sandbox.limits ? limits_count_hits(keeper.sandbox.limits) : (struct limit_hits){ 0 };
}

void command_clear_timers(struct command *command)
{
	g_clear_handle_id(&command->deadline, g_source_remove);
	g_clear_handle_id(&command->escalation, g_source_remove);
}

void command_free(struct command *command)
{
	command_clear_timers(command);
	json_decref(command->refusals);
	g_free(command->disk_notice);
	g_free(command->protection_notice);
	if (command->last_output)
		g_string_free(command->last_output, TRUE);
	g_clear_pointer(&command->held, g_byte_array_unref);
	g_free(command);
}

static gboolean on_escalation(void *user)
{
	struct command *command = user;

	command->escalation = 0;
	if (command->last_signal == SIGKILL)
		keeper_end(NEW_SESSION_HINT, "the sandbox was ended, because a command in it could not be killed");
	else
		command_end(command, command->last_signal ? SIGKILL : SIGTERM);
	return G_SOURCE_REMOVE;
}

static guint wait_after(int signal)
{
	if (signal == SIGKILL)
		return WAIT_BEFORE_GIVING_UP_MS;
	return signal ? WAIT_BEFORE_KILL_MS : WAIT_BEFORE_TERM_MS;
}

void command_end(struct command *command, int signal)
{
	struct box_signal end = { keeper.tag | command->channel, signal };

	/* Whoever wants a command ended should not wait for an explanation. */
	if (keeper.lost)
		keeper_end(NEW_SESSION_HINT, "the sandbox is gone");
	send_to_init(command, BOX_FRAME_END, &end, sizeof(end));
	/* A repeated signal must not put off the next step. */
	if (command->ended || (command->ending && wait_after(signal) <= wait_after(command->last_signal)))
		return;
	command->ending = true;
	command->last_signal = signal;
	g_clear_handle_id(&command->escalation, g_source_remove);
	command->escalation = g_timeout_add(wait_after(signal), on_escalation, command);
}

static gboolean on_grace_over(void *user)
{
	struct command *command = user;

	command->deadline = 0;
	command_end(command, SIGKILL);
	return G_SOURCE_REMOVE;
}

/* TERM comes first, so that a script can drop its locks. */
static gboolean on_deadline(void *user)
{
	struct command *command = user;

	command->deadline = g_timeout_add(WAIT_AFTER_TIMEOUT_MS, on_grace_over, command);
	command->timed_out = !keeper.lost;
	command_end(command, SIGTERM);
	return G_SOURCE_REMOVE;
}

static void mark_overlapped(void *channel G_GNUC_UNUSED, void *command, void *user G_GNUC_UNUSED)
{
	((struct command *)command)->overlapped = true;
}

struct command *command_start(struct box_launch *launch, double timeout_sec, GError **error)
{
	static guint32 last_channel;

	g_autoptr(GBytes) spawn = box_launch_encode(launch, keeper.tag | ++last_channel);

	if (g_bytes_get_size(spawn) > BOX_MAX_MESSAGE) {
		box_fail(error, BOX_TOO_LARGE, NULL, "the command is over the limit of %d MiB", BOX_MAX_MESSAGE >> 20);
		return NULL;
	}
	struct command *command = g_new0(struct command, 1);

	undo_begin();
	command->channel = last_channel;
	command->hits_before = command_count_hits();
	if (keeper.quota)
		command->quota_before = disk_quota_mark(keeper.quota);
	command->started = g_get_monotonic_time();
	command->awaited_walk = keeper.disk ? disk_watch_before_command(keeper.disk) : 0;
	command->held = command->awaited_walk ? g_byte_array_new() : NULL;
	send_to_init(command, BOX_FRAME_SPAWN, g_bytes_get_data(spawn, NULL), g_bytes_get_size(spawn));
	if (timeout_sec > 0)
		command->deadline = g_timeout_add((guint)MIN(timeout_sec * 1000 + 1, G_MAXUINT), on_deadline, command);
	g_hash_table_insert(keeper.commands, GUINT_TO_POINTER(command->channel), command);
	if (g_hash_table_size(keeper.commands) > 1)
		g_hash_table_foreach(keeper.commands, mark_overlapped, NULL);
	session_touch();
	return command;
}

static void send_frame(void *command, const struct box_frame *frame, const char *payload)
{
	send_to_init(command, frame->type, payload, frame->length);
}

void command_release(struct command *command)
{
	frame_queue_flush(g_steal_pointer(&command->held), send_frame, command);
}

bool command_take_frame(struct command *command, const struct box_frame *frame, const char *payload)
{
	struct box_signal signal;

	if (frame->type == BOX_FRAME_REQUEST || frame->type == BOX_FRAME_SPAWN || frame->type == BOX_FRAME_ASIDE)
		return false;
	if (frame->type == BOX_FRAME_END) {
		memcpy(&signal, payload, sizeof(signal));
		command_end(command, (int)signal.number);
		return true;
	}
	if (frame->type == BOX_FRAME_STDIN)
		command->unacknowledged[STDIN_FILENO] += frame->length;
	send_to_init(command, frame->type, payload, frame->length);
	return true;
}

static size_t output_not_taken(const struct command *command, int stream)
{
	if (command->process && stream == STDERR_FILENO)
		return 0;
	if (command->client)
		return box_link_backlog(command->client->link);
	return command->unread ? ring_length(command->unread) : 0;
}

/* Credit goes back in large pieces, so that a short command needs none. */
void command_grant_credit(struct command *command)
{
	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		size_t owed = command->unacknowledged[stream];
		struct box_ack ack = { stream, owed - MIN(owed, output_not_taken(command, stream)) };

		if (ack.bytes < BOX_WINDOW / 4)
			continue;
		command->unacknowledged[stream] -= ack.bytes;
		send_to_init(command, BOX_FRAME_ACK, &ack, sizeof(ack));
	}
}
