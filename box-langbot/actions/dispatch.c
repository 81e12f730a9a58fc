#include "box-langbot/actions/dispatch.h"

#include "box-langbot/actions/grant-actions.h"
#include "box-langbot/actions/load.h"
#include "box-langbot/actions/process-actions.h"
#include "box-langbot/actions/runtime.h"
#include "box-langbot/actions/session-actions.h"
#include "box-langbot/actions/skills.h"
#include "box-langbot/rpc/access.h"
#include "box-langbot/rpc/call.h"
#include "box-langbot/rpc/framing.h"
#include "box-langbot/sessions/session.h"
#include "box-langbot/sessions/settings.h"
#include "common/base/json.h"

enum {
	VALUE_WEIGHT = 200,
	MAX_SEQ_ID_START = 48,
};

static bool is_of_connection(const struct call *call, const void *connection)
{
	return call->connection == connection;
}

static bool is_named_by(const struct call *call, const void *what)
{
	const struct call *request = what;

	return call != request && call->connection == request->connection &&
	       call->seq_id == box_json_int(request->data, "seq_id") && g_strcmp0(call->tenant, request->tenant) == 0;
}

static void ping(struct call *call)
{
	call_reply(call, json_object());
}

static void cancel_action(struct call *call)
{
	if (json_is_integer(json_object_get(call->data, "seq_id")))
		call_reply(call, json_pack("{sb}", "cancelled", calls_cancel(is_named_by, call)));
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
	const struct action *tables[] = { control_actions, session_actions, process_actions,
					  runtime_actions, skill_actions,   grant_actions };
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
	const char *name = call->action->name;

	/* These are then held to their grant's generation, so one without a grant ends nothing. */
	if (settings_admission_is_on() && (find_in(session_actions, name) || find_in(process_actions, name)))
		return true;
	return sessions_fence(call->tenant, call->generation, error);
}

static bool admit(struct call *call, const json_t *context, GError **error)
{
	if (!context || json_is_null(context))
		return call->action->host || access_allow_untenanted(error);
	return check_instance(context, error) && (call->action->host || enter_tenant(call, context, error));
}

static void serve_in_share(struct call *call)
{
	g_autoptr(GError) error = NULL;

	if (find_in(control_actions, call->action->name) || load_check_tenant(call, &error))
		call->action->serve(call);
	else
		call_fail(call, error);
}

static void dispatch(struct call *call, const char *name, const json_t *context)
{
	/* LangBot does not send a revocation twice, and a renewal that is turned away can end a session. */
	bool is_urgent = find_in(grant_actions, name) != NULL;
	g_autoptr(GError) error = NULL;

	call->action = find_action(name);
	if (!call->action)
		call_fail_as(call, "ValueError", "Action %s not found", name);
	else if (!json_is_object(call->data))
		call_fail_as(call, "ValueError", "the data of %s must be an object", name);
	else if (!find_in(control_actions, name) && !load_check_connection(call, is_urgent, &error))
		call_fail(call, error);
	else if (!admit(call, context, &error))
		call_fail_with(call, "PermissionError", error);
	else
		serve_in_share(call);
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
		call_send_failure(connection, seq_id, "BoxValidationError", text);
}

void dispatch_message(struct connection *connection, const char *bytes, size_t length)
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

void dispatch_close(struct connection *connection)
{
	connection->dropped = true;
	calls_cancel(is_of_connection, connection);
	connection_free(connection);
}
