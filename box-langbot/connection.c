/* The envelope: from a message to a call of an action, and from the call to its answer. */
#include "box-langbot/connection.h"

#include "box-langbot/access.h"
#include "box-langbot/call.h"
#include "box-langbot/framing.h"
#include "box-langbot/session.h"
#include "box-langbot/transfer.h"
#include "common/base/json.h"
#include "common/base/text.h"

#include <string.h>

enum {
	MAX_CALLS = 128,
	MAX_CALLS_WEIGHT = 4 * MAX_MESSAGE,
	VALUE_WEIGHT = 200,
	/* Reading stops at the first. Only the answers to calls that were already running can lead to the second. */
	PAUSE_BACKLOG = 1024 * 1024,
	MAX_BACKLOG = 4 * MAX_MESSAGE,
	MAX_ERROR_TEXT = 4096,
	MAX_SEQ_ID_START = 48,
};

struct connection {
	const struct transport *transport;
	void *user;
	struct transfers *transfers;
	size_t calls, weight;
	bool authenticated, dropped;
};

struct open_call {
	struct call call;
	GList link;
	size_t weight; /* about the memory that its request takes */
};

/* Of all connections, newest first: cancelled in that wanted, none gets its turn because an older one has ended. */
static GQueue open_calls;

/* Answers */

static const struct {
	enum box_error code;
	const char *name;
} error_classes[] = {
	{ BOX_CAPACITY, "BoxCapacityExceededError" },
	{ BOX_SESSION_NOT_FOUND, "BoxSessionNotFoundError" },
	{ BOX_SESSION_CONFLICT, "BoxSessionConflictError" },
	{ BOX_PROCESS_NOT_FOUND, "BoxManagedProcessNotFoundError" },
	{ BOX_PROCESS_CONFLICT, "BoxManagedProcessConflictError" },
	{ BOX_BACKEND_UNAVAILABLE, "BoxBackendUnavailableError" },
	{ BOX_DISABLED, "BoxBackendUnavailableError" },
	{ BOX_FAILED, "BoxError" },
	{ BOX_SESSION_LOST, "BoxError" },
};

static const char *class_of(const GError *error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(error_classes); i++)
		if (box_error_is(error, error_classes[i].code))
			return error_classes[i].name;
	return "BoxValidationError";
}

void connection_drop(struct connection *connection, const GError *why)
{
	if (connection->dropped)
		return;
	connection->dropped = true;
	connection->transport->drop(connection->user, why);
}

void connection_drained(struct connection *connection)
{
	connection->transport->pause(connection->user, false);
}

static void send_text(struct connection *connection, const char *text)
{
	g_autoptr(GError) error = NULL;

	if (!connection || connection->dropped)
		return;
	connection->transport->send(connection->user, text, strlen(text));
	size_t backlog = connection->transport->backlog(connection->user);

	if (backlog > MAX_BACKLOG) {
		box_fail(&error, BOX_TOO_LARGE, NULL, "the client has left %zu bytes of answers unread", backlog);
		connection_drop(connection, error);
	} else if (backlog > PAUSE_BACKLOG) {
		connection->transport->pause(connection->user, true);
	}
}

static char *envelope(json_int_t seq_id, int code, const char *message, json_t *data)
{
	json_auto_t *answer =
		json_pack("{sI si so so ss}", "seq_id", seq_id, "code", code, "message", box_json_text(message), "data",
			  data ? data : json_object(), "chunk_status", "continue");

	return box_json_dump(answer);
}

static void send_failure(struct connection *connection, json_int_t seq_id, const char *error_class, const char *text)
{
	g_autoptr(GString) message = g_string_new_len(text, (gssize)framing_piece(text, strlen(text), MAX_ERROR_TEXT));

	/* LangBot looks for "CLASS:" anywhere in the message, and the text may quote a user. */
	g_string_replace(message, "Error:", "Error -", 0);
	g_string_prepend(g_string_prepend(message, ": "), error_class);
	g_autofree char *answer = envelope(seq_id, 1, message->str, NULL);

	send_text(connection, answer);
}

/* Calls */

static struct call *call_new(struct connection *connection, const json_t *request, size_t weight)
{
	struct open_call *open = g_new0(struct open_call, 1);
	json_t *data = json_object_get(request, "data");

	open->call.connection = connection;
	open->call.seq_id = box_json_int(request, "seq_id");
	open->call.data = !data || json_is_null(data) ? json_object() : json_incref(data);
	open->weight = weight;
	open->link.data = open;
	g_queue_push_head_link(&open_calls, &open->link);
	connection->calls++;
	connection->weight += weight;
	return &open->call;
}

static void detach(struct call *call)
{
	struct open_call *open = (struct open_call *)call;

	if (!call->connection)
		return;
	g_queue_unlink(&open_calls, &open->link);
	call->connection->calls--;
	call->connection->weight -= open->weight;
	call->connection = NULL;
}

static void call_free(struct call *call)
{
	detach(call);
	json_decref(call->data);
	g_free(call->tenant);
	g_free(call);
}

void call_reply(struct call *call, json_t *data)
{
	g_autofree char *answer = envelope(call->seq_id, 0, "success", data);

	if (!answer) {
		call_fail_as(call, "BoxError", "the answer holds text that is not UTF-8");
	} else if (strlen(answer) > MAX_MESSAGE) {
		call_fail_as(call, "BoxError", "the answer is larger than the %d bytes that a message can hold",
			     MAX_MESSAGE);
	} else {
		send_text(call->connection, answer);
		call_free(call);
	}
}

void call_fail_as(struct call *call, const char *error_class, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	send_failure(call->connection, call->seq_id, error_class, text);
	call_free(call);
}

void call_fail_with(struct call *call, const char *error_class, const GError *error)
{
	const char *hint = box_error_hint(error);

	call_fail_as(call, error_class, "%s%s%s", error->message, hint ? "; " : "", hint ? hint : "");
}

void call_fail(struct call *call, const GError *error)
{
	call_fail_with(call, class_of(error), error);
}

struct transfers *call_transfers(const struct call *call)
{
	return call->connection->transfers;
}

bool call_is_authenticated(const struct call *call)
{
	return call->connection->authenticated;
}

/* Cancelling one call can end others, so each search starts afresh. Returns whether there was any. */
static bool cancel_calls(bool (*matches)(const struct call *call, const void *what), const void *what)
{
	bool found = false;

	for (GList *each = open_calls.head; each;) {
		struct call *call = each->data;

		if (!matches(call, what)) {
			each = each->next;
			continue;
		}
		/* One that cannot be cancelled runs on, and its answer goes nowhere. */
		detach(call);
		if (call->cancel) {
			call->cancel(call->state);
			call_free(call);
		}
		found = true;
		each = open_calls.head;
	}
	return found;
}

static bool is_of_connection(const struct call *call, const void *connection)
{
	return call->connection == connection;
}

static bool is_superseded_by(const struct call *call, const void *what)
{
	const struct call *newer = what;

	return g_strcmp0(call->tenant, newer->tenant) == 0 && call->generation < newer->generation;
}

static bool is_named_by(const struct call *call, const void *what)
{
	const struct call *request = what;

	return call != request && call->connection == request->connection &&
	       call->seq_id == box_json_int(request->data, "seq_id") && g_strcmp0(call->tenant, request->tenant) == 0;
}

/* Dispatch */

static void ping(struct call *call)
{
	call_reply(call, json_object());
}

static void cancel_action(struct call *call)
{
	if (json_is_integer(json_object_get(call->data, "seq_id")))
		call_reply(call, json_pack("{sb}", "cancelled", cancel_calls(is_named_by, call)));
	else
		call_fail_as(call, "ValueError", "__cancel_action needs the seq_id of a request, as an integer");
}

/* A busy connection still serves these. */
static const struct action control_actions[] = {
	{ "__ping", ping, true },
	{ "__cancel_action", cancel_action, false },
	{ 0 },
};

static const struct action *find_in(const struct action *table, const char *name)
{
	while (table->name && !g_str_equal(table->name, name))
		table++;
	return table->name ? table : NULL;
}

static const struct action *find_action(const char *name)
{
	const struct action *tables[] = { control_actions, session_actions, process_actions, runtime_actions,
					  skill_actions };
	const struct action *action = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(tables) && !action; i++)
		action = find_in(tables[i], name);
	return action;
}

static bool check_instance(const json_t *context, GError **error)
{
	const char *instance = box_json_string(context, "instance_uuid");

	if (!access_instance())
		return box_fail(error, BOX_PERMISSION_DENIED,
				"send X-LangBot-Instance-Id, or set $LANGBOT_BOX_TRUSTED_INSTANCE_UUID for the server",
				"the request has a context, but no LangBot instance is trusted");
	return g_strcmp0(instance, access_instance()) == 0 ||
	       box_fail(error, BOX_PERMISSION_DENIED, NULL, "the context does not match the trusted instance");
}

static bool enter_tenant(struct call *call, const json_t *context, GError **error)
{
	call->tenant = access_tenant(box_json_string(context, "workspace_uuid"));
	call->generation = box_json_int(context, "placement_generation");
	if (!call->tenant || call->generation < 1)
		return box_fail(error, BOX_PERMISSION_DENIED, NULL,
				"a context needs a workspace_uuid, and a placement_generation of at least 1");
	json_int_t before = fence_generation(call->tenant);

	if (!fence_observe(call->tenant, call->generation, error))
		return false;
	if (before && call->generation > before) {
		cancel_calls(is_superseded_by, call);
		sessions_retire(call->tenant, call->generation);
	}
	return true;
}

static bool admit(struct call *call, const json_t *context, GError **error)
{
	if (!context || json_is_null(context))
		return call->action->host || access_allow_untenanted(error);
	return check_instance(context, error) && (call->action->host || enter_tenant(call, context, error));
}

static void dispatch(struct call *call, const char *name, const json_t *context)
{
	const struct connection *connection = call->connection;
	const struct action *action = find_action(name);
	bool busy = connection->calls > MAX_CALLS || connection->weight > MAX_CALLS_WEIGHT;
	g_autoptr(GError) error = NULL;

	call->action = action;
	if (!action)
		call_fail_as(call, "ValueError", "Action %s not found", name);
	else if (!json_is_object(call->data))
		call_fail_as(call, "ValueError", "the data of %s must be an object", name);
	else if (busy && !find_in(control_actions, name))
		call_fail_as(call, "BoxCapacityExceededError",
			     "the connection is busy with %zu requests; try again when some are answered",
			     connection->calls - 1);
	else if (!admit(call, context, &error))
		call_fail_with(call, "PermissionError", error);
	else
		action->serve(call);
}

/*
 * Python writes some JSON that C cannot hold, such as a NUL or half a surrogate pair in a model's text. LangBot puts
 * seq_id first, so it can be told why, and need not wait for its timeout.
 */
static void refuse_unparsed(struct connection *connection, const char *bytes, size_t length, const char *why)
{
	static const char opening[] = "{\"seq_id\":";
	g_autofree char *start = g_strndup(bytes, MIN(length, MAX_SEQ_ID_START));
	char *end = NULL;

	if (!g_str_has_prefix(start, opening))
		return;
	json_int_t seq_id = g_ascii_strtoll(start + strlen(opening), &end, 10);
	g_autofree char *text = g_strconcat("cannot read the request: ", why, NULL);

	if (*end == ',')
		send_failure(connection, seq_id, "BoxValidationError", text);
}

void connection_receive(struct connection *connection, const char *bytes, size_t length)
{
	struct box_json_scanner scanner = { 0 };
	json_error_t fault;

	box_json_scan(&scanner, bytes, length);
	if (connection->dropped || !box_json_is_closed(&scanner))
		return;
	if (scanner.values > MAX_VALUES) {
		refuse_unparsed(connection, bytes, length, "it holds too many values");
		return;
	}
	json_auto_t *request = json_loadb(bytes, length, 0, &fault);
	const char *name = box_json_string(request, "action");

	if (!request)
		refuse_unparsed(connection, bytes, length,
				json_error_code(&fault) == json_error_null_character ? "its text holds a NUL character"
										     : fault.text);
	else if (name && json_is_integer(json_object_get(request, "seq_id")))
		dispatch(call_new(connection, request, length + scanner.values * VALUE_WEIGHT), name,
			 json_object_get(request, "context"));
}

struct connection *connection_new(const struct transport *transport, void *user, bool authenticated)
{
	struct connection *connection = g_new(struct connection, 1);

	*connection = (struct connection){
		.transport = transport,
		.user = user,
		.transfers = transfers_new(),
		.authenticated = authenticated,
	};
	return connection;
}

void connection_free(struct connection *connection)
{
	connection->dropped = true;
	cancel_calls(is_of_connection, connection);
	transfers_free(connection->transfers);
	g_free(connection);
}
