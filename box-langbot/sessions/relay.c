#include "box-langbot/sessions/relay.h"

#include "common/audit/mcp.h"
#include "common/base/json.h"
#include "common/serving/rpc-lines.h"

enum {
	MOST_WAITING = 1 << 20, /* bytes in each direction, past which the sender is held back */
	NOISE_KEPT = 4000,
	LONGEST_HANDSHAKE = 64 << 10,
	RPC_INTERNAL_ERROR = -32603,
};

struct client {
	struct relay *relay; /* NULL once it is being disconnected */
	struct box_http *http;
	GString *input;   /* whole lines */
	json_t *first_id; /* of its first message: null if that has none, and NULL until it comes */
};

struct relay {
	struct box_job *job; /* NULL once the process has ended */
	void (*ended)(void *user, json_t *result);
	void *user;
	struct box_rpc_lines lines;
	struct box_mcp_tap *tap;
	GQueue messages; /* of GBytes, for the next client that can take them */
	size_t message_bytes;
	GString *noise;
	GQueue clients; /* the first is the one being served */
	bool input_blocked, has_spoken;
	bool failed_to_start;
	char *cause; /* of that, once it is known */
};

static void disconnect(struct client *client, bool abandon_backlog)
{
	g_queue_remove(&client->relay->clients, client);
	client->relay = NULL;
	box_http_pause(client->http, false);
	box_http_end(client->http, abandon_backlog && box_http_backlog(client->http) > 0);
}

static void disconnect_all(struct relay *relay, bool abandon_backlog)
{
	while (relay->clients.head)
		disconnect(relay->clients.head->data, abandon_backlog);
}

/* LangBot reads a server's log only after the handshake, so an answer to that is the one way to tell its admin. */
static void answer_with_cause(struct client *client)
{
	if (!client->relay->cause || !client->first_id)
		return;
	json_auto_t *answer = json_pack("{ss sO s{si ss}}", "jsonrpc", "2.0", "id", client->first_id, "error", "code",
					RPC_INTERNAL_ERROR, "message", client->relay->cause);
	g_autofree char *text = box_json_dump(answer);

	box_http_send(client->http, text, strlen(text));
	disconnect(client, false);
}

void relay_explain_failure(struct relay *relay, const char *cause)
{
	relay->cause = g_utf8_make_valid(cause, -1);
	for (GList *next, *link = relay->clients.head; link; link = next) {
		next = link->next;
		answer_with_cause(link->data);
	}
}

static void pass_output(struct relay *relay)
{
	const struct client *client = g_queue_peek_head(&relay->clients);

	while (client && relay->messages.head && box_http_backlog(client->http) < MOST_WAITING) {
		g_autoptr(GBytes) message = g_queue_pop_head(&relay->messages);

		relay->message_bytes -= g_bytes_get_size(message);
		box_http_send(client->http, g_bytes_get_data(message, NULL), g_bytes_get_size(message));
	}
	if (relay->job)
		box_job_pause_output(relay->job, relay->message_bytes > MOST_WAITING);
	else if (!relay->messages.head && !relay->failed_to_start)
		disconnect_all(relay, false);
}

static void pass_input(struct relay *relay)
{
	struct client *client = g_queue_peek_head(&relay->clients);

	if (!client || !relay->job || relay->input_blocked || client->input->len == 0)
		return;
	relay->input_blocked = !box_job_write(relay->job, client->input->str, client->input->len);
	box_mcp_tap_to_server(relay->tap, client->input->str, client->input->len);
	g_string_free(client->input, TRUE);
	client->input = g_string_new(NULL);
	box_http_pause(client->http, false);
}

static void on_message(void *user, const char *line, size_t length)
{
	struct relay *relay = user;

	g_queue_push_tail(&relay->messages, g_bytes_new(line, length));
	relay->message_bytes += length;
	relay->has_spoken = true;
}

static void on_noise(void *user, const char *line, size_t length)
{
	GString *noise = ((struct relay *)user)->noise;

	g_string_append_len(noise, line, (gssize)MIN(length, NOISE_KEPT / 2));
	g_string_append_c(noise, '\n');
	if (noise->len > NOISE_KEPT)
		g_string_erase(noise, 0, (gssize)(noise->len - NOISE_KEPT));
}

static void on_output(void *user, int stream G_GNUC_UNUSED, const char *bytes, size_t length)
{
	struct relay *relay = user;

	box_rpc_lines_add(&relay->lines, bytes, length);
	box_mcp_tap_from_server(relay->tap, bytes, length);
	pass_output(relay);
}

static void on_wants_input(void *user)
{
	struct relay *relay = user;

	relay->input_blocked = false;
	pass_input(relay);
}

static void on_finished(void *user, json_t *reply, const GError *error G_GNUC_UNUSED)
{
	struct relay *relay = user;
	json_t *result = json_object_get(reply, "result");

	g_clear_pointer(&relay->job, box_job_free);
	box_rpc_lines_end(&relay->lines);
	g_clear_pointer(&relay->tap, box_mcp_tap_free);
	relay->failed_to_start = relay_is_failed_start(relay, result);
	pass_output(relay);
	relay->ended(relay->user, result);
}

struct relay *relay_new(const struct session *session, const char *process, void (*ended)(void *user, json_t *result),
			void *user, GError **error)
{
	static const struct box_job_handlers handlers = {
		.output = on_output,
		.wants_input = on_wants_input,
		.finished = on_finished,
	};
	g_autoptr(BoxSpec) spec = box_spec_from_json(session->keeper);
	struct relay *relay = g_new(struct relay, 1);

	*relay = (struct relay){
		.ended = ended,
		.user = user,
		.lines = { .message = on_message, .noise = on_noise, .user = relay },
		.noise = g_string_new(NULL),
		.tap = box_mcp_tap_new(spec, process),
	};
	relay->job =
		session_ask(session, "attach", json_pack("{ss}", "process", process), NULL, &handlers, relay, error);
	if (!relay->job)
		g_clear_pointer(&relay, relay_free);
	return relay;
}

void relay_free(struct relay *relay)
{
	disconnect_all(relay, true);
	g_clear_pointer(&relay->job, box_job_free);
	box_rpc_lines_clear(&relay->lines);
	box_mcp_tap_free(relay->tap);
	g_queue_clear_full(&relay->messages, (GDestroyNotify)g_bytes_unref);
	g_string_free(relay->noise, TRUE);
	g_free(relay->cause);
	g_free(relay);
}

static json_t *id_of(const char *message, size_t length)
{
	json_auto_t *parsed = length <= LONGEST_HANDSHAKE ? json_loadb(message, length, 0, NULL) : NULL;
	json_t *id = json_object_get(parsed, "id");

	return id ? json_incref(id) : json_null();
}

static void on_client_message(void *user, const char *bytes, size_t length)
{
	struct client *client = user;
	GString *input = client->input;

	if (!client->relay)
		return;
	if (!client->first_id)
		client->first_id = id_of(bytes, length);
	if (client->relay->failed_to_start) {
		answer_with_cause(client);
		return;
	}
	g_string_append_len(input, bytes, (gssize)length);
	/* In JSON a raw line break is only white space, but to the process it would end the message. */
	for (size_t i = input->len - length; i < input->len; i++)
		if (input->str[i] == '\n' || input->str[i] == '\r')
			input->str[i] = ' ';
	g_string_append_c(input, '\n');
	pass_input(client->relay);
	/* Not sooner, because a client that is not read from gets no answer to its pings. */
	if (client->input->len > MOST_WAITING)
		box_http_pause(client->http, true);
}

static void on_client_drained(void *user)
{
	const struct client *client = user;

	if (client->relay)
		pass_output(client->relay);
}

static void on_client_closed(void *user)
{
	struct client *client = user;
	struct relay *relay = client->relay;

	if (relay) {
		g_queue_remove(&relay->clients, client);
		pass_input(relay);
		pass_output(relay);
	}
	g_string_free(client->input, TRUE);
	json_decref(client->first_id);
	g_free(client);
}

void relay_add_client(struct relay *relay, struct box_http *http)
{
	static const struct box_http_handlers handlers = { on_client_message, on_client_drained, on_client_closed };
	struct client *client = g_new(struct client, 1);

	*client = (struct client){ .relay = relay, .http = http, .input = g_string_new(NULL) };
	g_queue_push_tail(&relay->clients, client);
	box_http_accept(http, &handlers, client);
	pass_output(relay);
}

bool relay_is_failed_start(const struct relay *relay, const json_t *result)
{
	return !relay->has_spoken && box_json_int(result, "exit_code") != 0;
}

bool relay_has_client(const struct relay *relay)
{
	return relay->clients.length > 0;
}

const GString *relay_noise(const struct relay *relay)
{
	return relay->noise;
}
