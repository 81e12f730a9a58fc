/* Commands as the keeper sees them: frames from box-init, flow control, timeouts and results. */
#include "box-exec/keeper/keeper.h"
#include "common/base/json.h"

#include <signal.h>

enum {
	WAIT_BEFORE_TERM_MS = 500,
	WAIT_BEFORE_KILL_MS = 5000,
	WAIT_AFTER_TIMEOUT_MS = 2000,
	WAIT_BEFORE_GIVING_UP_MS = 10000,
	LONGEST_BACKLOG = 8 * BOX_MAX_MESSAGE,
};

#define NEW_SESSION_HINT "the next command starts a new one"

static void send_to_init(const struct command *command, enum box_frame_type type, const void *payload, size_t length)
{
	if (command->held) {
		struct box_frame frame = { length, command->channel, type };

		g_byte_array_append(command->held, (const guint8 *)&frame, sizeof(frame));
		g_byte_array_append(command->held, payload, length);
		return;
	}
	box_link_send(keeper.init, type, command->channel, payload, length);
	if (box_link_backlog(keeper.init) > LONGEST_BACKLOG)
		keeper_end(NEW_SESSION_HINT, "the sandbox was ended, because box-init no longer reads");
}

static struct limit_hits count_hits(void)
{
	return keeper.sandbox.limits ? limits_count_hits(keeper.sandbox.limits) : (struct limit_hits){ 0 };
}

static void clear_timers(struct command *command)
{
	g_clear_handle_id(&command->deadline, g_source_remove);
	g_clear_handle_id(&command->escalation, g_source_remove);
}

void command_free(struct command *command)
{
	clear_timers(command);
	json_decref(command->refusals);
	g_free(command->disk_notice);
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
	command->timed_out = true;
	command_end(command, SIGTERM);
	return G_SOURCE_REMOVE;
}

static void mark_overlapped(void *channel G_GNUC_UNUSED, void *command, void *user G_GNUC_UNUSED)
{
	((struct command *)command)->overlapped = true;
}

static bool prepare(struct box_launch *launch, GError **error)
{
	struct sandbox *sandbox = &keeper.sandbox;
	g_autofree char *given = launch->workdir;

	launch->workdir = g_canonicalize_filename(given, sandbox->spec->workspace_target);
	network_prepare(launch);
	return !sandbox->backend->prepare || sandbox->backend->prepare(sandbox, launch, error);
}

struct command *command_start(struct box_launch *launch, double timeout_sec, GError **error)
{
	static guint32 last_channel;

	if (!prepare(launch, error))
		return NULL;
	g_autoptr(GBytes) spawn = box_launch_encode(launch, keeper.tag | ++last_channel);

	if (g_bytes_get_size(spawn) > BOX_MAX_MESSAGE) {
		box_fail(error, BOX_TOO_LARGE, NULL, "the command is over the limit of %d MiB", BOX_MAX_MESSAGE >> 20);
		return NULL;
	}
	struct command *command = g_new0(struct command, 1);

	command->channel = last_channel;
	command->hits_before = count_hits();
	command->started = g_get_monotonic_time();
	command->awaited_walk = keeper.disk ? disk_watch_before_command(keeper.disk) : 0;
	command->held = command->awaited_walk ? g_byte_array_new() : NULL;
	send_to_init(command, BOX_FRAME_SPAWN, g_bytes_get_data(spawn, NULL), g_bytes_get_size(spawn));
	if (timeout_sec > 0)
		command->deadline = g_timeout_add((guint)MIN(timeout_sec * 1000 + 1, G_MAXUINT), on_deadline, command);
	g_hash_table_insert(keeper.commands, GUINT_TO_POINTER(command->channel), command);
	if (g_hash_table_size(keeper.commands) > 1)
		g_hash_table_foreach(keeper.commands, mark_overlapped, NULL);
	keeper_touch();
	return command;
}

bool command_take_frame(struct command *command, const struct box_frame *frame, const char *payload)
{
	struct box_signal signal;

	if (frame->type == BOX_FRAME_REQUEST || frame->type == BOX_FRAME_SPAWN)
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
	return command->process ? process_held_output(command->process) : 0;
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

static bool take_output(struct command *command, const struct box_frame *frame, const char *bytes)
{
	int stream = frame->type == BOX_FRAME_STDOUT ? STDOUT_FILENO : STDERR_FILENO;

	command->unacknowledged[stream] += frame->length;
	if (command->unacknowledged[stream] > BOX_WINDOW)
		return false;
	if (command->process)
		process_take_output(command->process, stream, bytes, frame->length);
	if (command->client && (!command->process || stream == STDOUT_FILENO))
		box_link_send(command->client->link, frame->type, 0, bytes, frame->length);
	command_grant_credit(command);
	return true;
}

static bool take_ack(struct command *command, const char *payload)
{
	struct box_ack ack;

	memcpy(&ack, payload, sizeof(ack));
	if (ack.stream != STDIN_FILENO || ack.bytes == 0 || ack.bytes > command->unacknowledged[STDIN_FILENO])
		return false;
	command->unacknowledged[STDIN_FILENO] -= ack.bytes;
	if (command->client)
		box_link_send(command->client->link, BOX_FRAME_ACK, 0, &ack, sizeof(ack));
	return true;
}

/* The counters are the whole sandbox's. A command that succeeded beside others is not blamed for their hits. */
static const char *find_limit_hit(const struct command *command)
{
	if (command->overlapped && command->exit.code == 0)
		return NULL;
	struct limit_hits hits = count_hits();

	if (hits.memory > command->hits_before.memory || command->reported_hits.memory)
		return "memory";
	return hits.pids > command->hits_before.pids || command->reported_hits.pids ? "pids" : NULL;
}

/* A command that could not write, and failed, most likely failed for that reason. */
static void conclude(struct command *command)
{
	if (command->hit_disk || (command->began_frozen && command->exit.code != 0 && !command->limit_hit))
		command->limit_hit = "disk";
	if (!command->disk_notice && !command->process)
		command->disk_notice = g_steal_pointer(&keeper.disk_notice);
	record_end(command);
}

static bool take_exit(struct command *command, const char *payload)
{
	if (command->ended)
		return false;
	network_take_decisions();
	memcpy(&command->exit, payload, sizeof(command->exit));
	command->ended = g_get_monotonic_time();
	command->limit_hit = find_limit_hit(command);
	clear_timers(command);
	if (keeper.disk)
		command->awaited_walk = disk_watch_after_command(keeper.disk, keeper.tag | command->channel);
	if (!command->awaited_walk)
		conclude(command);
	/* What a named process leaves behind would pile up with each restart. */
	if (command->process)
		command_end(command, SIGKILL);
	return command->exit.code <= 255;
}

json_t *command_result(const struct command *command)
{
	const struct box_exit *exit = &command->exit;
	gint64 ended = command->ended ? command->ended : g_get_monotonic_time();
	const struct box_spec *spec = keeper.sandbox.spec;
	json_t *result = json_pack(
		"{sb ss? ss ss so sI ss? sI sI}", "ok", !command->timed_out && exit->code == 0, "session_id",
		spec->session, "backend", spec->backend, "status", command->timed_out ? "timed_out" : "completed",
		"exit_code", command->timed_out ? json_null() : json_integer((json_int_t)exit->code), "duration_ms",
		(json_int_t)(ended - command->started) / 1000, "limit_hit", command->limit_hit, "peak_memory_bytes",
		(json_int_t)MIN(exit->peak_memory_bytes, G_MAXINT64), "cpu_ms",
		(json_int_t)(exit->cpu_microseconds / 1000));

	for (const char *const *key = (const char *[]){ "isolated", "unenforced", "stand_ins", NULL }; *key; key++)
		json_object_set(result, *key, json_object_get(keeper.enforcement, *key));
	if (command->disk_notice)
		json_object_set_new(result, "disk_notice", json_string(command->disk_notice));
	network_describe_refusals(command, result);
	return result;
}

json_t *command_reply(const struct command *command)
{
	return json_pack("{sb so sO}", "ok", true, "result", command_result(command), "enforcement",
			 keeper.enforcement);
}

static void finish(struct command *command)
{
	struct client *client = g_steal_pointer(&command->client);

	if (client) {
		client->command = NULL;
		client_reply(client, command_reply(command));
	}
	if (command->process)
		process_finish(command->process);
	g_hash_table_remove(keeper.commands, GUINT_TO_POINTER(command->channel));
	keeper_touch();
}

static void send_held_frames(struct command *command)
{
	g_autoptr(GByteArray) held = g_steal_pointer(&command->held);
	struct box_frame frame;

	for (size_t at = 0; at < held->len; at += sizeof(frame) + frame.length) {
		memcpy(&frame, held->data + at, sizeof(frame));
		send_to_init(command, frame.type, held->data + at + sizeof(frame), frame.length);
	}
}

void command_resume(struct command *command)
{
	if (command->held) {
		send_held_frames(command);
		return;
	}
	conclude(command);
	if (command->drained)
		finish(command);
}

static bool on_init_frame(void *user G_GNUC_UNUSED, const struct box_frame *frame, const char *payload)
{
	struct command *command = g_hash_table_lookup(keeper.commands, GUINT_TO_POINTER(frame->channel));

	if (!command || command->held || command->drained)
		return false;
	switch (frame->type) {
	case BOX_FRAME_STDOUT:
	case BOX_FRAME_STDERR:
		return take_output(command, frame, payload);
	case BOX_FRAME_ACK:
		return take_ack(command, payload);
	case BOX_FRAME_HITS:
		memcpy(&command->reported_hits, payload, sizeof(command->reported_hits));
		return !keeper.sandbox.limits;
	case BOX_FRAME_EXITED:
		return take_exit(command, payload);
	case BOX_FRAME_DONE:
		if (!command->ended)
			return false;
		command->drained = true;
		if (!command->awaited_walk)
			finish(command);
		return true;
	default:
		return false;
	}
}

static void on_init_closed(void *user G_GNUC_UNUSED, bool malformed)
{
	g_autoptr(GError) cause = NULL;

	if (!malformed && keeper.sandbox.backend->explain_loss)
		keeper.sandbox.backend->explain_loss(&keeper.sandbox, &cause);
	if (malformed)
		keeper_end(NEW_SESSION_HINT, "the sandbox was ended, because box-init sent a malformed frame");
	else if (cause)
		keeper_end(box_error_hint(cause), "the sandbox is gone: %s", cause->message);
	else if (count_hits().memory > 0)
		keeper_end("raise --memory", "the sandbox is gone: box-init was killed, perhaps by the memory limit");
	else
		keeper_end(NEW_SESSION_HINT, "the sandbox is gone: box-init was killed");
}

const struct box_link_handlers init_handlers = { .frame = on_init_frame, .closed = on_init_closed };
