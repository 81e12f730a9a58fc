#include "box-exec/keeper/connection.h"

#include "box-exec/keeper/client.h"
#include "box-exec/keeper/command.h"
#include "box-exec/keeper/logs.h"
#include "box-exec/keeper/request.h"

#include <sys/socket.h>

static void drop(struct client *client)
{
	if (!keeper.init || !keeper.sandbox.spec->session)
		keeper_end(NULL, "the client has gone");
	request_cancel(client);
	client_release(client);
	keeper.clients = g_list_remove(keeper.clients, client);
	box_link_free(client->link);
	json_decref(client->request);
	g_free(client->checkpoint);
	g_free(client->checkpoint_gaps);
	g_free(client);
}

void connections_say_goodbye(void)
{
	for (GList *next, *link = keeper.clients; link; link = next) {
		struct client *client = link->data;

		next = link->next;
		client_say_goodbye(client);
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
	if (client->pending)
		return request_hold_frame(client->pending, frame, payload);
	return client_take_frame(client, frame, payload);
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

void connection_add(int fd, void *user G_GNUC_UNUSED)
{
	static const struct box_link_handlers handlers = { on_frame, on_closed, on_drained };
	struct client *client = g_new0(struct client, 1);

	/* The default holds less than one chunk, and what does not fit is copied to the backlog. */
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ BOX_MAX_CHUNK }, sizeof(int));
	client->link = box_link_new(fd, BOX_FROM_CLIENT, &handlers, client);
	keeper.clients = g_list_prepend(keeper.clients, client);
}
