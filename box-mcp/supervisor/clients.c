#include "box-mcp/supervisor/clients.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/supervisor/handshake.h"
#include "box-mcp/supervisor/input.h"
#include "box-mcp/supervisor/messages.h"
#include "box-mcp/supervisor/protocol.h"
#include "box-mcp/supervisor/questions.h"
#include "box-mcp/supervisor/roots.h"
#include "box-mcp/supervisor/state.h"
#include "box-mcp/supervisor/subscriptions.h"
#include "box-mcp/supervisor/watchers.h"
#include "common/audit/audit.h"
#include "common/audit/mcp.h"
#include "common/base/json.h"
#include "common/settings/layout.h"

static GQueue clients;
static gint64 next_id = FIRST_CALL_ID;

/* Its caller has said whether it is to be logged. */
static void log_call(struct client *client, const char *outcome, const char *code)
{
	json_auto_t *call = g_steal_pointer(&client->call);

	if (!call)
		return;
	g_autofree char *private_path = box_private_path();
	struct box_spec spec = {
		.tenant = supervisor.tenant, .session = supervisor.session, .private_path = private_path, .log = true
	};
	json_t *fields = box_mcp_call_fields(supervisor.name, box_json_string(call, "method"),
					     box_json_string(call, "tool"), client->started, outcome);

	if (code)
		json_object_set_new(fields, "code", json_string(code));
	json_object_set(fields, "checkpoint", json_object_get(call, "checkpoint"));
	json_object_update_new(fields, supervisor_rights());
	box_audit(&spec, "mcp", fields);
	g_autofree char *failure = box_audit_take_failure();

	if (failure)
		box_link_send(client->link, BOX_FRAME_NOTICE, 0, failure, strlen(failure));
}

static void client_free(struct client *client)
{
	log_call(client, "cancelled", NULL);
	questions_call_abandoned(client->id);
	g_queue_remove(&clients, client);
	g_clear_handle_id(&client->timer, g_source_remove);
	json_decref(client->request);
	json_decref(client->task);
	messages_call_ends(client->link, false);
	watchers_remove(client->link);
	box_link_free(client->link);
	g_free(client);
}

void client_reset(struct client *client)
{
	json_decref(client->request);
	json_decref(client->task);
	*client = (struct client){ .link = client->link };
}

static void send_reply(struct client *client, guint32 channel, const char *text, size_t length)
{
	client->stage = ANSWERED;
	messages_call_ends(client->link, false);
	g_clear_handle_id(&client->timer, g_source_remove);
	box_link_send(client->link, BOX_FRAME_REPLY, channel, text, length);
}

void client_reply(struct client *client, json_t *answer)
{
	g_autofree char *text = box_json_dump(answer);

	log_call(client, "failed", box_json_string(answer, "code"));
	json_decref(answer);
	send_reply(client, SUPERVISOR_OWN_REPLY, text, strlen(text));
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

static bool declares(const char *capability)
{
	return json_is_object(json_object_get(supervisor.capabilities, capability));
}

void clients_answer(gint64 id, const char *line, size_t length)
{
	struct client *client = find_sent(id);

	if (!client)
		return;
	if (client->calls_tool)
		supervisor.failures = 0;
	/* One that ends with its reply must find the line in the log, or hear why it is not there. */
	if (client->call && !client->stays)
		log_call(client, box_mcp_outcome_of_line(line, length), NULL);
	send_reply(client,
		   SUPERVISOR_SERVER_REPLY | (declares("resources") ? SUPERVISOR_HAS_RESOURCES : 0) |
			   (declares("tasks") ? SUPERVISOR_HAS_TASKS : 0),
		   line, length);
	if (client->call)
		log_call(client, box_mcp_outcome_of_line(line, length), NULL);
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
		client_reply(client, box_error_to_json(error));
}

void clients_fail_all(const GError *error)
{
	questions_reset();
	for (const GList *item = clients.head; item; item = item->next) {
		struct client *client = item->data;

		if (client->stage == AWAITS_START || client->stage == QUEUED || client->stage == SENT)
			client_reply(client, box_error_to_json(error));
	}
}

static void cancel(const struct client *client, const char *reason)
{
	if (client->stage != SENT)
		return;
	messages_call_ends(client->link, true);
	input_send(rpc_notification("notifications/cancelled",
				    json_pack("{sI ss}", "requestId", (json_int_t)client->id, "reason", reason)));
	if (client->task) {
		json_auto_t *unawaited = json_integer(next_id++);

		input_send(rpc_request(unawaited, "tasks/cancel", json_pack("{sO}", "taskId", client->task)));
	}
	questions_call_abandoned(client->id);
}

static gboolean on_timeout(void *user)
{
	struct client *client = user;

	if (questions_delayed(client->id))
		return G_SOURCE_CONTINUE;
	g_autoptr(GError) error =
		supervisor_error(BOX_TIMED_OUT, NULL, "timed out: no answer within %g s", client->timeout_sec);

	client->timer = 0;
	cancel(client, "timed out");
	client_reply(client, box_error_to_json(error));
	return G_SOURCE_REMOVE;
}

static void send_call(struct client *client)
{
	json_auto_t *request = g_steal_pointer(&client->request), *id = json_integer(client->id = next_id++);
	json_t *params = json_incref(json_object_get(request, "params"));
	const char *method = box_json_string(request, "method");

	messages_call_begins(client->id, client->link, method, params);
	questions_call_begins(client->id, client->link, json_string_value(mcp_meta(params, MCP_META_CALLER)),
			      client->timeout_sec);
	mcp_set_meta(params, MCP_META_CALLER, NULL);
	handshake_stamp(params, supervisor.version);
	mcp_set_meta(params, MCP_META_CHECKPOINT, NULL); /* it was only for the log */
	if (mcp_meta(params, "progressToken"))
		mcp_set_meta(params, "progressToken", json_incref(id));
	client->stage = SENT;
	client->task = json_incref(json_object_get(params, "taskId"));
	client->calls_tool = g_str_equal(method, "tools/call");
	input_send(rpc_request(id, method, params));
}

/* Some servers exit or fall silent on a method that they lack. Not all that have tools declare them. */
static void answer_undeclared_list(struct client *client)
{
	static const char empty[] = "{\"result\":{}}";
	const char *method = box_json_string(client->request, "method");
	g_autofree char *capability = g_strndup(method, strcspn(method, "/"));

	if (!mcp_list_member(method) || g_str_equal(capability, "tools") || declares(capability))
		return;
	g_clear_pointer(&client->call, json_decref);
	send_reply(client, SUPERVISOR_SERVER_REPLY, empty, strlen(empty));
}

static void answer_subscription(struct client *client)
{
	if (!g_str_equal(box_json_string(client->request, "method"), "resources/subscribe"))
		return;
	const char *response = subscriptions_answer(box_json_string(json_object_get(client->request, "params"), "uri"));

	if (!response)
		return;
	log_call(client, box_mcp_outcome_of_line(response, strlen(response)), NULL);
	send_reply(client, SUPERVISOR_SERVER_REPLY, response, strlen(response));
}

/* A list is the same for all, and names no caller. */
static bool may_send(const struct client *client)
{
	const json_t *caller = mcp_meta(json_object_get(client->request, "params"), MCP_META_CALLER);

	return mcp_list_member(box_json_string(client->request, "method")) ||
	       (subscriptions_settled(clients_advance) && roots_admit(json_string_value(caller), clients_advance));
}

void clients_advance(void)
{
	for (const GList *item = clients.head; item && supervisor.state == SERVER_RUNNING; item = item->next) {
		struct client *client = item->data;

		if (client->stage == AWAITS_START)
			client_reply(client, json_pack("{sb ss ss}", "ok", true, "name", supervisor.name,
						       "protocol_version", supervisor.version));
		if (client->stage == QUEUED)
			answer_undeclared_list(client);
		if (client->stage == QUEUED)
			answer_subscription(client);
		if (client->stage == QUEUED && !client->timer)
			client->timer = g_timeout_add(milliseconds(client->timeout_sec), on_timeout, client);
		if (client->stage == QUEUED && input_backlog() == 0 && may_send(client))
			send_call(client);
	}
}

void client_on_closed(void *user, bool malformed G_GNUC_UNUSED)
{
	cancel(user, "the caller has gone");
	client_free(user);
}

guint clients_count(void)
{
	return clients.length;
}

void clients_add(int fd, const struct box_link_handlers *handlers)
{
	struct client *client = g_new0(struct client, 1);

	client->link = box_link_new(fd, BOX_FROM_CLIENT, handlers, client);
	g_queue_push_tail(&clients, client);
}

void clients_dismiss(void)
{
	for (;;) {
		for (GList *item = clients.head, *next; item; item = next) {
			struct client *client = item->data;

			next = item->next;
			if (client->stage == AWAITS_STOP)
				client_reply(client, json_pack("{sb}", "ok", true));
			if (box_link_backlog(client->link) == 0)
				client_free(client);
		}
		if (!clients.head)
			return;
		g_main_context_iteration(NULL, TRUE);
	}
}
