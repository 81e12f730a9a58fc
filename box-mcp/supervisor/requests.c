#include "box-mcp/supervisor/requests.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/servers/server.h"
#include "box-mcp/supervisor/clients.h"
#include "box-mcp/supervisor/lifecycle.h"
#include "box-mcp/supervisor/log.h"
#include "box-mcp/supervisor/questions.h"
#include "box-mcp/supervisor/state.h"
#include "box-mcp/supervisor/watchers.h"
#include "common/base/json.h"
#include "common/settings/config.h"

enum {
	MOST_CLIENTS = 500 /* well within the usual limit on descriptors */
};

static void note_call(struct client *client)
{
	const json_t *request = client->request;

	/* This is for the server's own line, should this request start it. */
	if (box_config_bool("log.enabled") != box_json_bool(request, "log"))
		box_config_set("log.enabled", box_json_bool(request, "log") ? "true" : "false", "the caller", NULL);
	client->stays = box_json_bool(request, "stays");
	client->started = g_get_monotonic_time();
	if (client->stage == QUEUED && box_json_bool(request, "log"))
		client->call = json_pack("{sO sO* sO*}", "method", json_object_get(request, "method"), "tool",
					 json_object_get(json_object_get(request, "params"), "name"), "checkpoint",
					 mcp_meta(json_object_get(request, "params"), MCP_META_CHECKPOINT));
}

static bool check_request(const json_t *request, enum stage stage, GError **error)
{
	bool is_whole = json_is_object(json_object_get(request, "server")) &&
			(stage == AWAITS_START ||
			 (box_json_string(request, "method") && json_is_object(json_object_get(request, "params"))));

	if (box_json_int(request, "protocol") != BOX_PROTOCOL || !is_whole)
		return box_fail(error, BOX_SERVER_FAILED, "stop it with `box mcp stop`",
				"the MCP server \"%s\" was started by another version of box", supervisor.name);
	if (clients_count() > MOST_CLIENTS)
		return box_fail(error, BOX_BUSY, "wait for some to end", "the MCP server \"%s\" already has %d calls",
				supervisor.name, MOST_CLIENTS);
	return true;
}

/* Returns false if the request is for a new supervisor, which reads the config and the environment afresh. */
static bool adopt_entry(json_t *server, enum stage stage)
{
	if (supervisor.leaving)
		return false;
	if (!supervisor.server) {
		supervisor.server = json_incref(server);
		if (!supervisor.unready)
			log_open(supervisor.socket_name, supervisor.server, &supervisor.unready);
	} else if (!json_equal(supervisor.server, server)) {
		lifecycle_stop("because its entry changed");
	} else if (stage == AWAITS_START && supervisor.state == SERVER_DOWN) {
		lifecycle_stop("to be started again");
	}
	return !supervisor.leaving;
}

static void take_demand(struct client *client, enum stage stage)
{
	g_autoptr(GError) error = NULL;

	if (!check_request(client->request, stage, &error)) {
		client_reply(client, box_error_to_json(error));
		return;
	}
	if (!adopt_entry(json_object_get(client->request, "server"), stage))
		return;
	client->timeout_sec = json_number_value(json_object_get(client->request, "timeout_sec"));
	if (client->timeout_sec <= 0)
		client->timeout_sec = server_call_timeout_sec(supervisor.server);
	client->stage = stage;
	note_call(client);
	box_link_send(client->link, BOX_FRAME_ACCEPTED, 0, NULL, 0);
	if (supervisor.unready || !lifecycle_demand(&error))
		client_reply(client, box_error_to_json(error ? error : supervisor.unready));
	supervisor.leaving = supervisor.unready != NULL;
	clients_advance();
}

static bool on_frame(void *user, const struct box_frame *frame, const char *payload)
{
	static const char *const states[] = {
		[SERVER_DOWN] = "failed",
		[SERVER_STARTING] = "starting",
		[SERVER_RUNNING] = "running",
		[SERVER_STOPPING] = "stopping",
	};
	struct client *client = user;

	if (frame->type == BOX_FRAME_REQUEST && client->stage == WATCHING) {
		watchers_take(client->link, rpc_parse(payload, frame->length, NULL));
		return true;
	}
	if (frame->type == BOX_FRAME_ASIDE) {
		questions_take_answer(client->id, payload, frame->length);
		return true;
	}
	bool again = client->stage == ANSWERED;

	if (again)
		client_reset(client);
	if (frame->type != BOX_FRAME_REQUEST || client->request || client->stage != UNHEARD)
		return false;
	client->request = rpc_parse(payload, frame->length, NULL);
	const char *op = box_json_string(client->request, "op");

	if (!op)
		return false;
	if (again)
		json_object_set(client->request, "server", supervisor.server);
	if (g_str_equal(op, "show")) {
		client_reply(client, json_pack("{sb ss}", "ok", true, "state",
					       supervisor.server ? states[supervisor.state] : "starting"));
	} else if (g_str_equal(op, "watch")) {
		client->stage = WATCHING;
		watchers_take(client->link, g_steal_pointer(&client->request));
	} else if (g_str_equal(op, "stop")) {
		client->stage = AWAITS_STOP;
		lifecycle_stop("on request");
	} else {
		take_demand(client, g_str_equal(op, "start") ? AWAITS_START : QUEUED);
	}
	return true;
}

void requests_serve(int fd)
{
	static const struct box_link_handlers handlers = { .frame = on_frame, .closed = client_on_closed };

	clients_add(fd, &handlers);
}
