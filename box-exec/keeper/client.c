#include "box-exec/keeper/client.h"

#include "box-exec/keeper/command.h"
#include "box-exec/keeper/result.h"
#include "common/audit/audit.h"
#include "common/base/json.h"

#include <signal.h>

void client_release(struct client *client)
{
	struct command *command = g_steal_pointer(&client->command);

	client->awaited = NULL;
	if (client->reader) {
		g_clear_handle_id(&client->reader->timer, g_source_remove);
		g_clear_handle_id(&client->reader->pause_timer, g_source_remove);
	}
	g_clear_pointer(&client->reader, g_free);
	if (!command)
		return;
	command->client = NULL;
	if (keeper.end)
		return;
	command_grant_credit(command);
	if (!command->process)
		command_end(command, SIGKILL);
}

/* The one client of a single command hears of its end only after lifecycle_stop, so that no job outlives box. */
static json_t *last_reply;

static void send_reply(struct client *client, json_t *reply)
{
	g_autofree char *log_failure = box_audit_take_failure();
	const GError *unsaved = keeper.sandbox.unsaved;

	if (client->checkpoint)
		json_object_set_new(reply, "checkpoint", json_string(client->checkpoint));
	if (client->checkpoint_gaps)
		json_object_set_new(reply, "warning", box_json_text(client->checkpoint_gaps));
	if (log_failure)
		json_object_set_new(reply, "warning", box_json_text(log_failure));
	if (unsaved && box_json_bool(client->request, "asks_unsaved"))
		json_object_set_new(reply, "unsaved", box_error_to_json(unsaved));
	else if (unsaved)
		json_object_set_new(reply, "warning", box_json_text(unsaved->message));
	box_link_send_json(client->link, BOX_FRAME_REPLY, reply);
	json_decref(reply);
	client->replied = true;
}

void client_reply(struct client *client, json_t *reply)
{
	client_release(client);
	if (keeper.init && keeper.sandbox.spec->session) {
		send_reply(client, reply);
		return;
	}
	last_reply = reply;
	client->awaits_end = true;
	keeper_end(NULL, "the sandbox is no longer needed");
}

void client_fail(struct client *client, const GError *error)
{
	client_reply(client, box_error_to_json(error));
}

bool client_take_frame(struct client *client, const struct box_frame *frame, const char *payload)
{
	if (client->command && client->command->process && frame->type == BOX_FRAME_STDIN_END)
		client_reply(client, json_pack("{sb}", "ok", true));
	return !client->command || command_take_frame(client->command, frame, payload);
}

void client_say_goodbye(struct client *client)
{
	if (client->awaits_end || client->awaited)
		send_reply(client, last_reply ? g_steal_pointer(&last_reply) : json_pack("{sb}", "ok", true));
	else if (client->command && client->command->timed_out)
		send_reply(client, command_reply(client->command));
	else if (client->command || client->reader)
		send_reply(client, box_error_to_json(keeper.end));
	client_release(client);
}
