#include "box-exec/backends/remote/bridge.h"

#include "common/base/text.h"
#include "common/client/link.h"
#include "common/spec/protect.h"

#include <malloc.h>
#include <unistd.h>

enum {
	EXIT_BOX_FAILED = 125,
	/* While commands run, rounds come this often, and take at most a twentieth of the time. */
	SHORTEST_REST_MS = 2000,
	REST_PER_WORK = 20,
	LONGEST_LINE = 32 << 10, /* a longer piece of input is part of a file */
};

enum stage {
	AWAITS_SENDING,
	SENDING,
	RUNNING,
	AWAITS_FETCHING,
	FETCHING,
	FETCHED,
};

/* Frames that wait for a round. The one under way began after the first `covered` bytes of them had come. */
struct held {
	GByteArray *frames;
	guint covered;
};

struct command {
	guint32 channel;
	enum stage stage;
	struct held input, output;
	bool in_dialogue; /* it has been given a line, and may be given more */
	bool hurried;     /* the keeper is ending it, and must hear of its exit at once */
	bool exit_sent, done;
	struct box_exit exit;
	size_t unacknowledged_stderr;
	GString *notes;
};

struct round {
	GPtrArray *mounts;
	enum mirror_aim aim;
	GThread *worker; /* its own, so that an idle session keeps no stack */
	GString *notes;
	GError *error;
	gint64 began;
	GPtrArray *guards; /* NULL, with an error, if they cannot be planned */
};

static struct {
	struct box_link *keeper, *init;
	struct mirror *mirror;
	const struct box_spec *spec;
	GHashTable *commands;
	struct round *round; /* under way */
	GString *notes;      /* for the next command to end */
	guint rest, rest_ms;
	enum bridge_state state;
	bool stopping, keeper_closed, init_closed;
} bridge;

static void start_round(bool is_due);

static void free_command(void *user)
{
	struct command *command = user;

	g_byte_array_unref(command->input.frames);
	g_byte_array_unref(command->output.frames);
	g_string_free(command->notes, TRUE);
	g_free(command);
}

static void send_exit(struct command *command)
{
	if (!command->exit_sent)
		box_link_send(bridge.keeper, BOX_FRAME_EXITED, command->channel, &command->exit, sizeof(command->exit));
	command->exit_sent = true;
}

/* Tells the keeper as much of a command's end as it may hear by now, and with the last of it frees the command. */
static void report(struct command *command)
{
	const GString *notes = command->notes;

	if (command->stage == FETCHED || (command->stage > RUNNING && command->hurried))
		send_exit(command);
	if (command->stage != FETCHED || !command->done || command->unacknowledged_stderr + notes->len > BOX_WINDOW)
		return;
	if (notes->len > 0)
		box_link_send(bridge.keeper, BOX_FRAME_STDERR, command->channel, notes->str, notes->len);
	box_link_send(bridge.keeper, BOX_FRAME_DONE, command->channel, NULL, 0);
	g_hash_table_remove(bridge.commands, GUINT_TO_POINTER(command->channel));
}

static void abandon(struct command *command, guint64 code)
{
	command->exit.code = code;
	command->stage = FETCHED;
	command->done = true;
	report(command);
}

static void hold(struct held *held, const struct box_frame *frame, const char *payload)
{
	g_byte_array_append(held->frames, (const guint8 *)frame, sizeof(*frame));
	g_byte_array_append(held->frames, (const guint8 *)payload, frame->length);
}

static void release(struct held *held, bool all, struct box_link *to)
{
	guint length = all ? held->frames->len : held->covered;
	struct box_frame frame;

	for (size_t at = 0; at < length; at += sizeof(frame) + frame.length) {
		memcpy(&frame, held->frames->data + at, sizeof(frame));
		box_link_send(to, frame.type, frame.channel, held->frames->data + at + sizeof(frame), frame.length);
	}
	if (length < held->frames->len)
		g_byte_array_remove_range(held->frames, 0, length);
	else
		g_free(g_byte_array_steal(held->frames, NULL));
	held->covered = 0;
}

static void note_failure(struct command *command, const GError *error)
{
	g_autofree char *cause = box_printable_line(error->message);

	g_string_append_printf(command->notes, "box: %s\n", cause);
	if (box_error_hint(error))
		g_string_append_printf(command->notes, "hint: %s\n", box_error_hint(error));
	command->exit.code = EXIT_BOX_FAILED;
}

static void conclude(struct command *command, const GError *error)
{
	if (command->stage == SENDING && !error) {
		release(&command->input, true, bridge.init);
		command->stage = RUNNING;
	} else if (command->stage >= RUNNING) {
		release(&command->input, false, bridge.init);
		release(&command->output, command->stage == FETCHING, bridge.keeper);
	}
	if (command->stage != SENDING && command->stage != FETCHING)
		return;
	g_string_assign(command->notes, bridge.notes->str);
	g_string_truncate(bridge.notes, 0);
	if (error)
		note_failure(command, error);
	command->done |= command->stage == SENDING;
	command->stage = FETCHED;
	report(command);
}

static gboolean on_rested(void *user G_GNUC_UNUSED)
{
	bridge.rest = 0;
	if (g_hash_table_size(bridge.commands) > 0)
		start_round(true);
	else
		malloc_trim(0); /* what the scans took */
	return G_SOURCE_REMOVE;
}

static gboolean on_round_over(void *user G_GNUC_UNUSED)
{
	g_autofree struct round *round = g_steal_pointer(&bridge.round);
	g_autoptr(GList) commands = g_hash_table_get_values(bridge.commands);
	gint64 work_ms = (g_get_monotonic_time() - round->began) / 1000;

	g_thread_join(round->worker);
	g_string_free(bridge.notes, TRUE);
	bridge.notes = round->notes;
	bridge.rest_ms = MAX(SHORTEST_REST_MS, REST_PER_WORK * work_ms);
	/* The provider can say better why a sandbox has gone. */
	if (box_error_is(round->error, BOX_SESSION_LOST))
		bridge.state = bridge.state ?: BRIDGE_SANDBOX_GONE;
	for (const GList *each = commands; each && bridge.state != BRIDGE_SANDBOX_GONE; each = each->next)
		conclude(each->data, round->error);
	g_ptr_array_unref(round->mounts);
	g_clear_pointer(&round->guards, g_ptr_array_unref);
	g_clear_error(&round->error);
	start_round(false);
	return G_SOURCE_REMOVE;
}

static void *work(void *task)
{
	struct round *round = task;

	if (round->guards)
		mirror_sync(bridge.mirror, round->mounts, round->guards, round->aim, round->notes, &round->error);
	g_idle_add_full(G_PRIORITY_DEFAULT, on_round_over, NULL, NULL);
	return NULL;
}

/* One round serves all the commands that wait. With none, and unless one is due anyway, it only sets the timer. */
static void start_round(bool is_due)
{
	bool needed = is_due, fetch = false;
	GHashTableIter commands;
	void *value;

	if (bridge.round || bridge.stopping)
		return;
	g_hash_table_iter_init(&commands, bridge.commands);
	while (g_hash_table_iter_next(&commands, NULL, &value)) {
		struct command *command = value;

		command->input.covered = command->input.frames->len;
		command->output.covered = command->output.frames->len;
		needed |= command->input.covered || command->output.covered;
		fetch |= command->stage == AWAITS_FETCHING || command->output.covered;
		if (command->stage == AWAITS_SENDING || command->stage == AWAITS_FETCHING) {
			command->stage++;
			needed = true;
		}
	}
	g_clear_handle_id(&bridge.rest, g_source_remove);
	if (!needed) {
		bridge.rest = g_timeout_add(bridge.rest_ms, on_rested, NULL);
		return;
	}
	bridge.round = g_new(struct round, 1);
	*bridge.round = (struct round){ .mounts = mirror_list_mounts(bridge.spec),
					.aim = fetch ? MIRROR_FETCH : MIRROR_SEND,
					.notes = g_string_new(bridge.notes->str),
					.began = g_get_monotonic_time() };
	bridge.round->guards = box_protect_plan(bridge.spec, false, &bridge.round->error);
	bridge.round->worker = g_thread_new("sync", work, bridge.round);
}

static struct command *add_command(guint32 channel)
{
	struct command *command = g_new(struct command, 1);

	*command = (struct command){ .channel = channel,
				     .input.frames = g_byte_array_new(),
				     .output.frames = g_byte_array_new(),
				     .notes = g_string_new(NULL) };
	g_hash_table_insert(bridge.commands, GUINT_TO_POINTER(channel), command);
	start_round(false);
	return command;
}

static void hold_until_start(struct command *command, const struct box_frame *frame, const char *payload)
{
	struct box_signal end = { 0 };

	if (frame->type == BOX_FRAME_END)
		memcpy(&end, payload, sizeof(end));
	hold(&command->input, frame, payload);
	if (end.number)
		abandon(command, 128 + (end.number & 127));
}

static bool is_line(const struct box_frame *frame, const char *payload)
{
	return frame->type == BOX_FRAME_STDIN && frame->length <= LONGEST_LINE &&
	       (payload[frame->length - 1] == '\n' || payload[frame->length - 1] == '\r');
}

static bool on_keeper_frame(void *user G_GNUC_UNUSED, const struct box_frame *frame, const char *payload)
{
	struct command *command = frame->type == BOX_FRAME_SPAWN
					  ? add_command(frame->channel)
					  : g_hash_table_lookup(bridge.commands, GUINT_TO_POINTER(frame->channel));
	struct box_ack ack = { 0 };
	bool is_input = frame->type == BOX_FRAME_STDIN || frame->type == BOX_FRAME_STDIN_END;

	if (command)
		command->hurried |= frame->type == BOX_FRAME_END;
	if (command && is_input)
		command->in_dialogue = is_line(frame, payload);
	if (command && command->stage < RUNNING) {
		hold_until_start(command, frame, payload);
		return true;
	}
	if (command && is_input && (command->in_dialogue || command->input.frames->len > 0)) {
		hold(&command->input, frame, payload);
		start_round(false);
		return true;
	}
	box_link_send(bridge.init, frame->type, frame->channel, payload, frame->length);
	if (!command)
		return true;
	if (frame->type == BOX_FRAME_ACK)
		memcpy(&ack, payload, sizeof(ack));
	if (ack.stream == STDERR_FILENO)
		command->unacknowledged_stderr -= MIN(ack.bytes, command->unacknowledged_stderr);
	report(command);
	return true;
}

static bool is_answer(const struct command *command, const struct box_frame *frame, const char *payload)
{
	return frame->type == BOX_FRAME_STDOUT &&
	       (command->output.frames->len > 0 ||
		(command->in_dialogue && command->stage == RUNNING && memchr(payload, '\n', frame->length)));
}

/* The keeper checks the rest. */
static bool on_init_frame(void *user G_GNUC_UNUSED, const struct box_frame *frame, const char *payload)
{
	struct command *command = g_hash_table_lookup(bridge.commands, GUINT_TO_POINTER(frame->channel));

	if (frame->type == BOX_FRAME_EXITED) {
		if (!command || command->stage != RUNNING)
			return false;
		memcpy(&command->exit, payload, sizeof(command->exit));
		command->stage = AWAITS_FETCHING;
		start_round(false);
	} else if (frame->type == BOX_FRAME_DONE) {
		if (!command || command->stage <= RUNNING)
			return false;
		command->done = true;
	} else if (command && is_answer(command, frame, payload)) {
		hold(&command->output, frame, payload);
		start_round(false);
		return command->output.frames->len <= BOX_WINDOW * (1 + sizeof(*frame));
	} else {
		box_link_send(bridge.keeper, frame->type, frame->channel, payload, frame->length);
		box_link_pause(bridge.init, box_link_backlog(bridge.keeper) > BOX_WINDOW);
		if (command && frame->type == BOX_FRAME_STDERR)
			command->unacknowledged_stderr += frame->length;
		return true;
	}
	report(command);
	return true;
}

static void on_keeper_drained(void *user G_GNUC_UNUSED)
{
	box_link_pause(bridge.init, false);
}

static void on_closed(void *state, bool malformed G_GNUC_UNUSED)
{
	bridge.state = bridge.state ?: GPOINTER_TO_UINT(state);
	bridge.keeper_closed |= GPOINTER_TO_UINT(state) == BRIDGE_KEEPER_GONE;
	bridge.init_closed |= GPOINTER_TO_UINT(state) == BRIDGE_SANDBOX_GONE;
}

void bridge_start(int keeper, int init, struct mirror *mirror, const struct box_spec *spec, GString *notes)
{
	static const struct box_link_handlers from_keeper = { on_keeper_frame, on_closed, on_keeper_drained };
	static const struct box_link_handlers from_init = { .frame = on_init_frame, .closed = on_closed };

	bridge.keeper = box_link_new(keeper, BOX_FROM_KEEPER, &from_keeper, GUINT_TO_POINTER(BRIDGE_KEEPER_GONE));
	bridge.init = box_link_new(init, BOX_FROM_INIT, &from_init, GUINT_TO_POINTER(BRIDGE_SANDBOX_GONE));
	bridge.mirror = mirror;
	bridge.spec = spec;
	bridge.notes = g_string_new(notes->str);
	bridge.commands = g_hash_table_new_full(NULL, NULL, NULL, free_command);
}

enum bridge_state bridge_state(void)
{
	return bridge.state;
}

/* A session's background jobs write between commands. */
bool bridge_may_have_changes(void)
{
	return bridge.spec->session || g_hash_table_size(bridge.commands) > 0;
}

static void release_output(void *channel G_GNUC_UNUSED, void *command, void *user G_GNUC_UNUSED)
{
	release(&((struct command *)command)->output, true, bridge.keeper);
}

/* An exit stays held back: a command whose files were lost has not succeeded. */
void bridge_pass_on_rest(void)
{
	bridge.stopping = true;
	while (!bridge.init_closed && !bridge.keeper_closed)
		g_main_context_iteration(NULL, TRUE);
	g_hash_table_foreach(bridge.commands, release_output, NULL);
	while (box_link_backlog(bridge.keeper) > 0 && !bridge.keeper_closed)
		g_main_context_iteration(NULL, TRUE);
}

void bridge_stop(void)
{
	bridge.stopping = true;
	while (bridge.round)
		g_main_context_iteration(NULL, TRUE);
	g_clear_handle_id(&bridge.rest, g_source_remove);
	g_hash_table_unref(bridge.commands);
	g_string_free(bridge.notes, TRUE);
	box_link_free(bridge.keeper);
	box_link_free(bridge.init);
}
