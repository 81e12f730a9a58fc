#include "box-exec/keeper/init-link.h"

#include "box-exec/channels.h"
#include "box-exec/keeper/allocation.h"
#include "box-exec/keeper/audit.h"
#include "box-exec/keeper/client.h"
#include "box-exec/keeper/command.h"
#include "box-exec/keeper/network.h"
#include "box-exec/keeper/offline.h"
#include "box-exec/keeper/ports.h"
#include "box-exec/keeper/process.h"
#include "box-exec/keeper/protection.h"
#include "box-exec/keeper/result.h"
#include "box-exec/keeper/session.h"

#include <signal.h>

static bool take_output(struct command *command, const struct box_frame *frame, const char *bytes)
{
	int stream = frame->type == BOX_FRAME_STDOUT ? STDOUT_FILENO : STDERR_FILENO;

	command->unacknowledged[stream] += frame->length;
	if (command->unacknowledged[stream] > BOX_WINDOW)
		return false;
	protection_take_output(command, bytes, frame->length);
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
	struct limit_hits hits = command_count_hits();

	if (hits.memory > command->hits_before.memory || command->reported_hits.memory)
		return "memory";
	if (hits.pids > command->hits_before.pids || command->reported_hits.pids)
		return "pids";
	return keeper.quota && disk_quota_was_hit(keeper.quota, &command->quota_before, command->exit.code != 0)
		       ? "disk"
		       : NULL;
}

/* A command that could not write, and failed, most likely failed for that reason. */
static void conclude(struct command *command)
{
	if (command->hit_disk || (command->began_frozen && command->exit.code != 0 && !command->limit_hit))
		command->limit_hit = "disk";
	if (!command->disk_notice && !command->process)
		command->disk_notice = g_steal_pointer(&keeper.disk_notice);
	if (keeper.sandbox.spec->session)
		audit_end(command);
}

static bool take_exit(struct command *command, const char *payload)
{
	if (command->ended)
		return false;
	network_take_decisions();
	memcpy(&command->exit, payload, sizeof(command->exit));
	command->ended = g_get_monotonic_time();
	command->limit_hit = find_limit_hit(command);
	offline_note_exit(command);
	command_clear_timers(command);
	if (keeper.disk)
		command->awaited_walk = disk_watch_after_command(keeper.disk, keeper.tag | command->channel);
	if (!command->awaited_walk)
		conclude(command);
	/* What a named process leaves behind would pile up with each restart. */
	if (command->process)
		command_end(command, SIGKILL);
	return command->exit.code <= 255;
}

static void finish(struct command *command)
{
	struct client *client = g_steal_pointer(&command->client);

	protection_conclude(command);
	/* After a single command, box-init exits while the line is written, unless it still carries an answer. */
	if (!keeper.sandbox.spec->session) {
		if (channels_count() == 0)
			box_link_end_output(keeper.init);
		audit_end(command);
	}
	if (client) {
		client->command = NULL;
		client_reply(client, command_reply(command));
	}
	if (command->process)
		process_finish(command->process);
	g_hash_table_remove(keeper.commands, GUINT_TO_POINTER(command->channel));
	session_touch();
}

void init_link_resume_exit(struct command *command)
{
	conclude(command);
	if (command->drained)
		finish(command);
}

static bool on_init_frame(void *user G_GNUC_UNUSED, const struct box_frame *frame, const char *payload)
{
	if (channels_is_frame(frame))
		return ports_take_frame(frame, payload);
	if (frame->type == BOX_FRAME_ALLOCATE)
		return allocation_take_question(payload, frame->length);
	struct command *command = g_hash_table_lookup(keeper.commands, GUINT_TO_POINTER(frame->channel));

	if (!command || command->held || command->drained)
		return false;
	switch (frame->type) {
	case BOX_FRAME_STDOUT:
	case BOX_FRAME_STDERR:
		return take_output(command, frame, payload);
	case BOX_FRAME_ACK:
		return take_ack(command, payload);
	case BOX_FRAME_PROMPT:
		return command->process && process_take_prompt(command->process, *payload);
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

static void on_explained(const GError *cause)
{
	if (keeper.end)
		return;
	if (cause)
		keeper_end(box_error_hint(cause), "the sandbox is gone: %s", cause->message);
	else if (command_count_hits().memory > 0)
		keeper_end("raise --memory", "the sandbox is gone: box-init was killed, perhaps by the memory limit");
	else
		keeper_end(NEW_SESSION_HINT, "the sandbox is gone: box-init was killed");
	box_error_blame(&keeper.end, box_error_limit(cause));
}

static void on_init_closed(void *user G_GNUC_UNUSED, bool malformed)
{
	g_autoptr(GError) cause = NULL;

	keeper.lost = true;
	if (malformed)
		keeper_end(NEW_SESSION_HINT, "the sandbox was ended, because box-init sent a malformed frame");
	else if (keeper.sandbox.backend->explain_loss)
		keeper.sandbox.backend->explain_loss(&keeper.sandbox, &cause);
	if (!keeper.end && keeper.sandbox.backend->await)
		keeper.sandbox.backend->await(&keeper.sandbox, on_explained);
	else
		on_explained(cause);
}

static void on_init_drained(void *user G_GNUC_UNUSED)
{
	ports_resume();
}

const struct box_link_handlers init_handlers = { on_init_frame, on_init_closed, on_init_drained };
