/* Connections from clients. Each carries one request and ends with one reply. */
#include "box-exec/keeper/keeper.h"
#include "common/audit/audit.h"
#include "common/base/json.h"

#include <signal.h>
#include <sys/socket.h>

static void release_command(struct client *client)
{
	struct command *command = g_steal_pointer(&client->command);

	if (!command)
		return;
	command->client = NULL;
	if (keeper.end)
		return;
	command_grant_credit(command);
	if (!command->process)
		command_end(command, SIGKILL);
}

static void drop(struct client *client)
{
	if (!keeper.init || !keeper.sandbox.spec->session)
		keeper_end(NULL, "the client has gone");
	release_command(client);
	logs_drop_reader(client);
	keeper.clients = g_list_remove(keeper.clients, client);
	box_link_free(client->link);
	json_decref(client->request);
	g_free(client);
}

/* The one client of a single command hears of its end only after the clean-up, so that nothing outlives box. */
static json_t *last_reply;

static void send_reply(struct client *client, json_t *reply)
{
	g_autofree char *log_failure = box_audit_take_failure();
	const GError *unsaved = keeper.sandbox.unsaved;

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
	client->awaited = NULL;
	release_command(client);
	logs_drop_reader(client);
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

void clients_say_goodbye(void)
{
	for (GList *next, *link = keeper.clients; link; link = next) {
		struct client *client = link->data;

		next = link->next;
		if (client->awaits_end || client->awaited)
			send_reply(client, last_reply ? g_steal_pointer(&last_reply) : json_pack("{sb}", "ok", true));
		else if (client->command && client->command->timed_out)
			send_reply(client, command_reply(client->command));
		else if (client->command || client->reader)
			send_reply(client, box_error_to_json(keeper.end));
		client->awaited = NULL;
		release_command(client);
		logs_drop_reader(client);
		if (box_link_backlog(client->link) == 0)
			drop(client);
	}
}

static bool take_request(struct client *client, const char *text, size_t length)
{
	client->request = json_loadb(text, length, 0, NULL);
	client->awaits_spawn = request_has_launch(client->request);
	if (client->request && !client->awaits_spawn)
		request_serve(client, NULL);
	return client->request != NULL;
}

static bool take_spawn(struct client *client, const char *payload, size_t length)
{
	g_auto(BoxLaunch) launch = { 0 };

	client->awaits_spawn = false;
	if (!box_launch_decode(payload, length, &launch))
		return false;
	request_serve(client, &launch);
	return true;
}

static bool on_frame(void *user, const struct box_frame *frame, const char *payload)
{
	struct client *client = user;

	if (keeper.end || client->replied)
		return true;
	if (!client->request)
		return frame->type == BOX_FRAME_REQUEST && take_request(client, payload, frame->length);
	if (client->awaits_spawn)
		return frame->type == BOX_FRAME_SPAWN && take_spawn(client, payload, frame->length);
	if (client->command && client->command->process && frame->type == BOX_FRAME_STDIN_END)
		client_reply(client, json_pack("{sb}", "ok", true));
	return !client->command || command_take_frame(client->command, frame, payload);
}

static void on_closed(void *user, bool malformed G_GNUC_UNUSED)
{
	drop(user);
}

static void on_drained(void *user)
{
	struct client *client = user;

	if (client->replied && keeper.end)
		drop(client);
	else if (client->command && !keeper.end)
		command_grant_credit(client->command);
	else if (client->reader)
		logs_advance(client);
}

void client_add(int fd)
{
	static const struct box_link_handlers handlers = { on_frame, on_closed, on_drained };
	struct client *client = g_new0(struct client, 1);

	/* The default holds less than one chunk, and what does not fit is copied to the backlog. */
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ BOX_MAX_CHUNK }, sizeof(int));
	client->link = box_link_new(fd, BOX_FROM_CLIENT, &handlers, client);
	keeper.clients = g_list_prepend(keeper.clients, client);
}
