/* The supervisor's clients. Each has one request; a call's id is also its progress token at the server. */
#include "box-mcp/host/log.h"
#include "box-mcp/host/protocol.h"
#include "box-mcp/host/supervisor.h"
#include "box-mcp/rpc.h"
#include "box-mcp/server.h"
#include "common/audit/audit.h"
#include "common/audit/mcp.h"
#include "common/base/json.h"
#include "common/client/link.h"
#include "common/settings/cli.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"

enum {
	MOST_CLIENTS = 500 /* well within the usual limit on descriptors */
};

enum stage {
	UNHEARD, /* or left for the next supervisor */
	AWAITS_START,
	AWAITS_STOP,
	QUEUED,
	SENT,
	ANSWERED,
};

struct client {
	struct box_link *link;
	enum stage stage;
	json_t *request; /* until it is sent */
	json_t *call;    /* its method and tool, until it is logged */
	gint64 id, started;
	bool calls_tool;
	double timeout_sec;
	guint timer;
};

static GQueue clients;

/* Its caller has said whether it is to be logged. */
static void log_call(struct client *client, const char *outcome, const char *code)
{
	json_auto_t *call = g_steal_pointer(&client->call);

	if (!call)
		return;
	g_autofree char *private_path = box_private_path();
	struct box_spec spec = {
		.tenant = box_flags.tenant, .session = host.session, .private_path = private_path, .log = true
	};
	json_t *fields = box_mcp_call_fields(host.name, box_json_string(call, "method"), box_json_string(call, "tool"),
					     client->started, outcome);

	if (code)
		json_object_set_new(fields, "code", json_string(code));
	json_object_update_new(fields, life_rights());
	box_audit(&spec, "mcp", fields);
	g_autofree char *failure = box_audit_take_failure();

	if (failure)
		box_link_send(client->link, BOX_FRAME_NOTICE, 0, failure, strlen(failure));
}

static void note_call(struct client *client)
{
	const json_t *request = client->request;

	/* This is for the server's own line, should this request start it. */
	box_config_set("log.enabled", box_json_bool(request, "log") ? "true" : "false", "the caller", NULL);
	client->started = g_get_monotonic_time();
	if (client->stage == QUEUED && box_json_bool(request, "log"))
		client->call = json_pack("{sO sO*}", "method", json_object_get(request, "method"), "tool",
					 json_object_get(json_object_get(request, "params"), "name"));
}

static void client_free(struct client *client)
{
	log_call(client, "cancelled", NULL);
	g_queue_remove(&clients, client);
	g_clear_handle_id(&client->timer, g_source_remove);
	json_decref(client->request);
	box_link_free(client->link);
	g_free(client);
}

/* The client hangs up once it has read this. */
static void send_reply(struct client *client, guint32 channel, const char *text, size_t length)
{
	client->stage = ANSWERED;
	g_clear_handle_id(&client->timer, g_source_remove);
	box_link_send(client->link, BOX_FRAME_REPLY, channel, text, length);
}

static void reply(struct client *client, json_t *answer)
{
	g_autofree char *text = box_json_dump(answer);

	log_call(client, "failed", box_json_string(answer, "code"));
	json_decref(answer);
	send_reply(client, HOST_OWN_REPLY, text, strlen(text));
}

static struct client *find_sent(gint64 id)
{
	for (const GList *item = clients.head; item; item = item->next) {
		struct client *client = item->data;

		if (client->stage == SENT && client->id == id)
			return client;
	}
	return NULL;
}

bool clients_await(gint64 id)
{
	return find_sent(id) != NULL;
}

void clients_answer(gint64 id, const char *line, size_t length)
{
	struct client *client = find_sent(id);

	if (!client)
		return;
	if (client->calls_tool)
		life_note_success();
	if (client->call)
		log_call(client, box_mcp_outcome_of_line(line, length), NULL);
	send_reply(client, HOST_SERVER_REPLY, line, length);
}

/* A client that falls behind misses some progress, and holds nobody up. */
void clients_progress(gint64 id, const json_t *params)
{
	const struct client *client = find_sent(id);

	if (!client || box_link_backlog(client->link) > BOX_MAX_CHUNK)
		return;
	g_autofree char *text = rpc_dump(params);

	if (strlen(text) <= BOX_MAX_CHUNK)
		box_link_send(client->link, BOX_FRAME_STDOUT, 0, text, strlen(text));
}

void clients_fail(gint64 id, const GError *error)
{
	struct client *client = find_sent(id);

	if (client)
		reply(client, box_error_to_json(error));
}

void clients_fail_all(const GError *error)
{
	for (const GList *item = clients.head; item; item = item->next) {
		struct client *client = item->data;

		if (client->stage == AWAITS_START || client->stage == QUEUED || client->stage == SENT)
			reply(client, box_error_to_json(error));
	}
}

static void cancel(const struct client *client, const char *reason)
{
	if (client->stage == SENT)
		input_send(
			rpc_notification("notifications/cancelled",
					 json_pack("{sI ss}", "requestId", (json_int_t)client->id, "reason", reason)));
}

static gboolean on_timeout(void *user)
{
	struct client *client = user;
	g_autoptr(GError) error =
		life_error(BOX_TIMED_OUT, NULL, "timed out: no answer within %g s", client->timeout_sec);

	client->timer = 0;
	cancel(client, "timed out");
	reply(client, box_error_to_json(error));
	return G_SOURCE_REMOVE;
}

static void send_call(struct client *client)
{
	static gint64 next_id = FIRST_CALL_ID;
	json_auto_t *request = g_steal_pointer(&client->request), *id = json_integer(client->id = next_id++);
	json_t *params = json_incref(json_object_get(request, "params"));
	const char *method = box_json_string(request, "method");

	handshake_stamp(params, host.version);
	if (mcp_meta(params, "progressToken"))
		mcp_set_meta(params, "progressToken", json_incref(id));
	client->stage = SENT;
	client->calls_tool = g_str_equal(method, "tools/call");
	input_send(rpc_request(id, method, params));
}

void clients_advance(void)
{
	for (const GList *item = clients.head; item && host.state == SERVER_RUNNING; item = item->next) {
		struct client *client = item->data;

		if (client->stage == AWAITS_START)
			reply(client,
			      json_pack("{sb ss ss}", "ok", true, "name", host.name, "protocol_version", host.version));
		if (client->stage == QUEUED && !client->timer)
			client->timer = g_timeout_add(milliseconds(client->timeout_sec), on_timeout, client);
		if (client->stage == QUEUED && input_backlog() == 0)
			send_call(client);
	}
}

static bool check_request(const json_t *request, enum stage stage, GError **error)
{
	bool is_whole = json_is_object(json_object_get(request, "server")) &&
			(stage == AWAITS_START ||
			 (box_json_string(request, "method") && json_is_object(json_object_get(request, "params"))));

	if (box_json_int(request, "protocol") != BOX_PROTOCOL || !is_whole)
		return box_fail(error, BOX_SERVER_FAILED, "stop it with `box mcp stop`",
				"the MCP server \"%s\" was started by another version of box", host.name);
	if (clients.length > MOST_CLIENTS)
		return box_fail(error, BOX_BUSY, "wait for some to end", "the MCP server \"%s\" already has %d calls",
				host.name, MOST_CLIENTS);
	return true;
}

/* Returns false if the request is for a new supervisor, which reads the config and the environment afresh. */
static bool adopt_entry(json_t *server, enum stage stage)
{
	if (host.leaving)
		return false;
	if (!host.server) {
		host.server = json_incref(server);
		if (!host.unready)
			log_open(host.socket_name, host.server, &host.unready);
	} else if (!json_equal(host.server, server)) {
		life_stop("because its entry changed");
	} else if (stage == AWAITS_START && host.state == SERVER_DOWN) {
		life_stop("to be started again");
	}
	return !host.leaving;
}

static void take_demand(struct client *client, enum stage stage)
{
	g_autoptr(GError) error = NULL;

	if (!check_request(client->request, stage, &error)) {
		reply(client, box_error_to_json(error));
		return;
	}
	if (!adopt_entry(json_object_get(client->request, "server"), stage))
		return;
	client->timeout_sec = json_number_value(json_object_get(client->request, "timeout_sec"));
	if (client->timeout_sec <= 0)
		client->timeout_sec = server_call_timeout_sec(host.server);
	client->stage = stage;
	note_call(client);
	box_link_send(client->link, BOX_FRAME_ACCEPTED, 0, NULL, 0);
	if (host.unready || !life_demand(&error))
		reply(client, box_error_to_json(error ? error : host.unready));
	host.leaving = host.unready != NULL;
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

	if (frame->type != BOX_FRAME_REQUEST || client->request || client->stage != UNHEARD)
		return false;
	client->request = rpc_parse(payload, frame->length, NULL);
	const char *op = box_json_string(client->request, "op");

	if (!op)
		return false;
	if (g_str_equal(op, "show")) {
		reply(client, json_pack("{sb ss}", "ok", true, "state", host.server ? states[host.state] : "starting"));
	} else if (g_str_equal(op, "stop")) {
		client->stage = AWAITS_STOP;
		life_stop("on request");
	} else {
		take_demand(client, g_str_equal(op, "start") ? AWAITS_START : QUEUED);
	}
	return true;
}

static void on_closed(void *user, bool malformed G_GNUC_UNUSED)
{
	cancel(user, "the caller has gone");
	client_free(user);
}

void clients_add(int fd)
{
	static const struct box_link_handlers handlers = { .frame = on_frame, .closed = on_closed };
	struct client *client = g_new0(struct client, 1);

	client->link = box_link_new(fd, BOX_FROM_CLIENT, &handlers, client);
	g_queue_push_tail(&clients, client);
}

void clients_dismiss(void)
{
	for (;;) {
		for (GList *item = clients.head, *next; item; item = next) {
			struct client *client = item->data;

			next = item->next;
			if (client->stage == AWAITS_STOP)
				reply(client, json_pack("{sb}", "ok", true));
			if (box_link_backlog(client->link) == 0)
				client_free(client);
		}
		if (!clients.head)
			return;
		g_main_context_iteration(NULL, TRUE);
	}
}
