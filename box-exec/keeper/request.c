/* The requests that a keeper serves. */
#include "box-exec/keeper/keeper.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/client/session-record.h"

static json_t *describe_enforcement(void)
{
	static const char *const limits[] = { "memory", "cpus", "pids" };
	const struct sandbox *sandbox = &keeper.sandbox;
	json_t *description = json_pack("{s[] s[] s{} s[]}", "unenforced", "stand_ins", "limits", "warnings");

	sandbox->backend->describe(sandbox, description);
	for (size_t i = 0; !sandbox->abilities->has_limits && i < G_N_ELEMENTS(limits); i++) {
		json_array_append_new(json_object_get(description, "unenforced"), json_string(limits[i]));
		json_object_set_new(json_object_get(description, "limits"), limits[i], json_string("none"));
	}
	if (sandbox->spec->image && !sandbox->abilities->uses_image)
		json_array_append_new(json_object_get(description, "unenforced"), json_string("image"));
	if (keeper.disk)
		disk_watch_describe(keeper.disk, description);
	disk_reserve_describe(keeper.reserve, sandbox, description);
	if (sandbox->passed_over)
		json_object_set(description, "passed_over", sandbox->passed_over);
	return description;
}

static json_t *describe_session(void)
{
	json_t *session = box_spec_to_json(keeper.sandbox.spec, BOX_SPEC_SHOWN);
	g_autofree char *created_at = box_timestamp(keeper.created_at);
	g_autofree char *last_used_at = box_timestamp(keeper.last_used_at);

	json_object_update(session, keeper.enforcement);
	if (keeper.disk)
		json_object_set_new(session, "disk_usage", disk_watch_usage(keeper.disk));
	json_object_update_new(session,
			       json_pack("{ss si si ss ss si so}", "sandbox_id", keeper.sandbox.id, "keeper_pid",
					 getpid(), "init_pid", keeper.sandbox.pid, "created_at", created_at,
					 "last_used_at", last_used_at, "running_commands",
					 g_hash_table_size(keeper.commands), "processes", processes_describe()));
	return session;
}

static bool add_missing_mounts(const GPtrArray *wanted, GError **error)
{
	struct sandbox *sandbox = &keeper.sandbox;

	for (guint i = 0; i < wanted->len; i++) {
		const struct box_mount *mount = wanted->pdata[i];
		const struct box_mount *present = box_spec_find_mount(sandbox->spec, mount->target);

		if (present && box_mount_equal(present, mount))
			continue;
		if (!sandbox->backend->add_mount(sandbox, mount, error))
			return false;
		box_spec_set_mount(sandbox->spec, mount);
		json_decref(keeper.enforcement);
		keeper.enforcement = describe_enforcement();
		directories_hold();
		if (!keeper_save(error))
			return false;
	}
	return true;
}

/* A command that is running may be using them, so then they stay until a later request. */
static bool withdraw_other_skills(const struct box_spec *wanted, GError **error)
{
	struct sandbox *sandbox = &keeper.sandbox;
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(sandbox->spec);

	for (guint i = skills->len; i-- > 0 && g_hash_table_size(keeper.commands) == 0;) {
		struct box_mount *skill = skills->pdata[i];

		if (box_spec_find_mount(wanted, skill->target))
			continue;
		if (!sandbox->backend->add_mount(sandbox, &(struct box_mount){ "", skill->target, false }, error))
			return false;
		g_ptr_array_remove(sandbox->spec->mounts, skill);
	}
	return true;
}

/* A server marks its requests, so that it never takes over a session of the same name that it did not start. */
static bool check_owner(const char *claimed, GError **error)
{
	static char *owner;

	if (!keeper.init)
		owner = g_strdup(claimed);
	return !claimed || g_strcmp0(claimed, owner) == 0 ||
	       box_fail(error, BOX_SESSION_CONFLICT, "end it with `box session stop`, or use another name",
			"the session \"%s\" was started by someone else", keeper.sandbox.spec->session);
}

/* LangBot's requests are left alone: nobody there could stop a session that refuses them. */
static bool check_directories(const struct box_spec *wanted, bool by_path, GError **error)
{
	bool moved = false;

	return !wanted->recorded ||
	       (directories_follow(wanted, by_path, &moved, error) && (!moved || keeper_save(error)));
}

static bool apply_spec(const json_t *json, GError **error)
{
	if (!keeper.init) {
		if (!keeper_start(json, error))
			return false;
		keeper.enforcement = describe_enforcement();
		return true;
	}
	g_autoptr(BoxSpec) wanted = box_spec_from_json(json);

	keeper_touch();
	return check_directories(wanted, false, error) &&
	       box_spec_check_agreement(keeper.sandbox.spec, wanted, error) &&
	       (!box_json_bool(json, "no_other_skills") || withdraw_other_skills(wanted, error)) &&
	       add_missing_mounts(wanted->mounts, error);
}

/* A tool says that this is a `use`, and which directories it `wanted`. */
static bool serve_show(struct client *client, struct box_launch *launch G_GNUC_UNUSED, GError **error)
{
	const json_t *asked = json_object_get(client->request, "wanted");
	g_autoptr(BoxSpec) wanted = asked ? box_spec_from_json(asked) : NULL;

	if (box_json_bool(client->request, "use"))
		keeper_touch();
	if (wanted && !check_directories(wanted, box_json_bool(client->request, "by_path"), error))
		return false;
	client_reply(client, json_pack("{sb so}", "ok", true, "session", describe_session()));
	return true;
}

static bool serve_run(struct client *client, struct box_launch *launch, GError **error)
{
	client->command =
		command_start(launch, json_number_value(json_object_get(client->request, "timeout_sec")), error);
	if (!client->command)
		return false;
	client->command->client = client;
	client->command->record = g_steal_pointer(&client->record);
	return true;
}

static bool serve_detach(struct client *client, struct box_launch *launch, GError **error)
{
	struct command *command = process_start(client->request, launch, error);

	if (!command)
		return false;
	command->record = g_steal_pointer(&client->record);
	record_start(command->record);
	return serve_show(client, NULL, error);
}

static bool serve_attach(struct client *client, struct box_launch *launch G_GNUC_UNUSED, GError **error)
{
	return process_attach(client, box_json_string(client->request, "process"), error);
}

static bool serve_logs(struct client *client, struct box_launch *launch G_GNUC_UNUSED, GError **error)
{
	keeper_touch();
	return process_logs(client, box_json_string(client->request, "process"), error);
}

static bool serve_kill(struct client *client, struct box_launch *launch G_GNUC_UNUSED, GError **error)
{
	return process_kill(client, box_json_string(client->request, "process"), error);
}

static bool serve_stop(struct client *client, struct box_launch *launch G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	client->awaits_end = true;
	if (keeper.sandbox.spec->recorded)
		box_record_forget(keeper.sandbox.spec);
	keeper_end(NULL, "the session \"%s\" was stopped", keeper.sandbox.spec->session);
	return true;
}

static bool serve_give_way(struct client *client, struct box_launch *launch G_GNUC_UNUSED, GError **error)
{
	if (!keeper.sandbox.spec->automatic || g_hash_table_size(keeper.commands) > 0)
		return box_fail(error, BOX_BUSY, NULL, "the session is in use");
	client->awaits_end = true;
	keeper_end(NULL, "the session was idle, and gave way to another");
	return true;
}

/* The reply comes when the session has ended. Waiting for it does not keep the session from idling out. */
static bool serve_watch(struct client *client, struct box_launch *launch G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	client->awaits_end = true;
	return true;
}

static const struct operation {
	const char *name;
	bool (*serve)(struct client *client, struct box_launch *launch, GError **error);
	bool has_launch;
	bool in_every_protocol; /* so that a session from before an upgrade can be found and stopped */
} operations[] = {
	{ "run", serve_run, .has_launch = true },
	{ "detach", serve_detach, .has_launch = true },
	{ "attach", serve_attach, .has_launch = false },
	{ "kill", serve_kill, .has_launch = false },
	{ "show", serve_show, .in_every_protocol = true },
	{ "stop", serve_stop, .in_every_protocol = true },
	{ "logs", serve_logs, .has_launch = false },
	{ "watch", serve_watch, .has_launch = false },
	{ "give_way", serve_give_way, .has_launch = false },
};

static const struct operation *find_operation(const json_t *request)
{
	for (size_t i = 0; i < G_N_ELEMENTS(operations); i++)
		if (g_strcmp0(operations[i].name, box_json_string(request, "op")) == 0 &&
		    (operations[i].in_every_protocol || box_json_int(request, "protocol") == BOX_PROTOCOL))
			return &operations[i];
	return NULL;
}

bool request_has_launch(const json_t *request)
{
	const struct operation *operation = find_operation(request);

	return operation && operation->has_launch;
}

static bool serve(struct client *client, struct box_launch *launch, GError **error)
{
	const struct operation *operation = find_operation(client->request);
	const json_t *spec = json_object_get(client->request, "spec");
	const json_t *python_skills = json_object_get(client->request, "python_skills");

	if (!operation || (!spec && !keeper.init))
		return box_fail(error, BOX_SESSION_CONFLICT, "stop it with `box session stop`",
				"the session was started by box " BOX_VERSION ", which does not know this request");
	if (!check_owner(box_json_string(client->request, "owner"), error) || (spec && !apply_spec(spec, error)))
		return false;
	if (operation->has_launch && python_skills)
		python_prepare(launch, python_skills);
	return operation->serve(client, launch, error);
}

void request_serve(struct client *client, struct box_launch *launch)
{
	g_autoptr(GError) error = NULL;

	box_link_send(client->link, BOX_FRAME_ACCEPTED, 0, NULL, 0);
	client->record = launch ? record_new(client->request, launch) : NULL;
	if (serve(client, launch, &error))
		return;
	record_refusal(client->record, error);
	g_clear_pointer(&client->record, record_free);
	client_fail(client, error);
}
