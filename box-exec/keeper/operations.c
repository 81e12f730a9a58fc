#include "box-exec/keeper/operations.h"

#include "box-exec/keeper/audit.h"
#include "box-exec/keeper/client.h"
#include "box-exec/keeper/command.h"
#include "box-exec/keeper/directories.h"
#include "box-exec/keeper/ports.h"
#include "box-exec/keeper/process.h"
#include "box-exec/keeper/session.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/client/session-record.h"

static json_t *describe_session(void)
{
	json_t *session = box_spec_to_json(keeper.sandbox.spec, BOX_SPEC_SHOWN);
	g_autofree char *created_at = box_timestamp(keeper.created_at);
	g_autofree char *last_used_at = box_timestamp(keeper.last_used_at);

	json_object_update(session, keeper.enforcement);
	json_object_set_new(session, "ports", ports_describe());
	if (keeper.disk)
		json_object_set_new(session, "disk_usage", disk_watch_usage(keeper.disk));
	else if (keeper.quota)
		json_object_set_new(session, "disk_usage", disk_quota_usage(keeper.quota));
	json_object_update_new(session,
			       json_pack("{ss si si ss ss si so}", "sandbox_id", keeper.sandbox.id, "keeper_pid",
					 getpid(), "init_pid", keeper.sandbox.pid, "created_at", created_at,
					 "last_used_at", last_used_at, "running_commands",
					 g_hash_table_size(keeper.commands), "processes", processes_describe()));
	return session;
}

/* A tool says that this is a `use`, and which directories it `wanted`. */
static bool serve_show(struct client *client, struct new_command *new_command G_GNUC_UNUSED, GError **error)
{
	const json_t *asked = json_object_get(client->request, "wanted");
	g_autoptr(BoxSpec) wanted = asked ? box_spec_from_json(asked) : NULL;

	if (box_json_bool(client->request, "use"))
		session_touch();
	if (wanted && !directories_follow(wanted, box_json_bool(client->request, "by_path"), error))
		return false;
	client_reply(client, json_pack("{sb so}", "ok", true, "session", describe_session()));
	return true;
}

static bool serve_run(struct client *client, struct new_command *new_command, GError **error)
{
	client->command = command_start(&new_command->launch,
					json_number_value(json_object_get(client->request, "timeout_sec")), error);
	if (!client->command)
		return false;
	client->command->client = client;
	client->command->audit = g_steal_pointer(&new_command->audit);
	return true;
}

static bool serve_detach(struct client *client, struct new_command *new_command, GError **error)
{
	struct command *command = process_start(client->request, &new_command->launch, error);

	if (!command)
		return false;
	command->audit = g_steal_pointer(&new_command->audit);
	audit_start(command->audit);
	session_touch();
	return serve_show(client, NULL, error);
}

static bool serve_attach(struct client *client, struct new_command *new_command G_GNUC_UNUSED, GError **error)
{
	return process_attach(client, box_json_string(client->request, "process"), error);
}

static bool serve_logs(struct client *client, struct new_command *new_command G_GNUC_UNUSED, GError **error)
{
	session_touch();
	return process_logs(client, box_json_string(client->request, "process"), error);
}

static bool serve_steer(struct client *client, struct new_command *new_command G_GNUC_UNUSED, GError **error)
{
	session_touch();
	return process_steer(client, box_json_string(client->request, "process"), error);
}

static bool serve_kill(struct client *client, struct new_command *new_command G_GNUC_UNUSED, GError **error)
{
	return process_kill(client, box_json_string(client->request, "process"), error);
}

static bool serve_publish(struct client *client, struct new_command *new_command G_GNUC_UNUSED, GError **error)
{
	g_auto(GStrv) rules = box_json_to_strv(json_object_get(client->request, "publish"));

	session_touch();
	if (!ports_publish(rules, NULL, error))
		return false;
	client_reply(client, json_pack("{sb so}", "ok", true, "ports", ports_describe()));
	return true;
}

static bool serve_stop(struct client *client, struct new_command *new_command G_GNUC_UNUSED,
		       GError **error G_GNUC_UNUSED)
{
	client->awaits_end = true;
	if (keeper.sandbox.spec->recorded)
		box_record_forget(keeper.sandbox.spec);
	keeper_end(NULL, "the session \"%s\" was stopped", keeper.sandbox.spec->session);
	return true;
}

static bool serve_give_way(struct client *client, struct new_command *new_command G_GNUC_UNUSED, GError **error)
{
	if (!keeper.sandbox.spec->automatic || keeper.request_waits || g_hash_table_size(keeper.commands) > 0)
		return box_fail(error, BOX_BUSY, NULL, "the session is in use");
	client->awaits_end = true;
	keeper_end(NULL, "the session was idle, and gave way to another");
	return true;
}

/* The reply comes when the session has ended. Waiting for it does not keep the session from idling out. */
static bool serve_watch(struct client *client, struct new_command *new_command G_GNUC_UNUSED,
			GError **error G_GNUC_UNUSED)
{
	client->awaits_end = true;
	return true;
}

static const struct operation operations[] = {
	{ "run", serve_run, .has_launch = true },          { "detach", serve_detach, .has_launch = true },
	{ "attach", serve_attach, .has_launch = false },   { "kill", serve_kill, .has_launch = false },
	{ "show", serve_show, .in_every_protocol = true }, { "stop", serve_stop, .in_every_protocol = true },
	{ "logs", serve_logs, .has_launch = false },       { "steer", serve_steer, .has_launch = false },
	{ "watch", serve_watch, .has_launch = false },     { "give_way", serve_give_way, .has_launch = false },
	{ "publish", serve_publish, .has_launch = false },
};

const struct operation *operation_find(const json_t *request)
{
	for (size_t i = 0; i < G_N_ELEMENTS(operations); i++)
		if (g_strcmp0(operations[i].name, box_json_string(request, "op")) == 0 &&
		    (operations[i].in_every_protocol || box_json_int(request, "protocol") == BOX_PROTOCOL))
			return &operations[i];
	return NULL;
}
