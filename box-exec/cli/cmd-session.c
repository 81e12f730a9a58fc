/* box session */
#include "box-exec/cli/commands.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/client/keeper.h"
#include "common/client/relay.h"
#include "common/client/session-record.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/settings/ports.h"
#include "common/spec/mount.h"

#include <signal.h>
#include <stdio.h>

static gboolean stop_all, list_all;

/* Enough of a spec to find records by. Either name may be NULL. */
static struct box_spec *locate(const char *tenant, const char *session)
{
	struct box_spec *spec = box_spec_new(tenant);

	spec->session = g_strdup(session);
	return spec;
}

static void explain_sleep(const char *tenant, const char *name, GError **error)
{
	g_autoptr(BoxSpec) spec = locate(tenant, name);
	json_auto_t *record = NULL;

	if (box_record_load(spec, &record, NULL) && record)
		box_refine(error, BOX_SESSION_NOT_FOUND,
			   "its next command starts it with the settings that `box session list --all` shows");
}

static json_t *ask_session(const char *op, const char *name, json_t *fields, const char *tenant_flag, GError **error)
{
	g_autofree char *tenant = NULL;

	if (!box_check_session_name(name, error) || !box_choose_tenant(tenant_flag, &tenant, error))
		return NULL;
	json_t *reply = box_ask(&(struct box_request){ .op = op, .fields = fields, .tenant = tenant, .session = name },
				0, error);

	if (box_error_is(*error, BOX_SESSION_NOT_FOUND))
		explain_sleep(tenant, name, error);
	return reply;
}

static char *session_key(const json_t *session)
{
	return box_keeper_socket_name(box_json_string(session, "tenant"), box_json_string(session, "session_id"));
}

/* Adds the sessions that have only a record, and says of each whether it is running. */
static void add_sleeping(json_t *sessions)
{
	static const char *const internal[] = { "version", "directories", "given", "started", "told", "automatic" };
	g_autoptr(BoxSpec) spec = locate(NULL, NULL);
	g_autoptr(GHashTable) running = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	json_auto_t *records = box_records_list(spec);
	json_t *session;
	size_t i;

	json_array_foreach (sessions, i, session) {
		g_hash_table_add(running, session_key(session));
		json_object_set_new(session, "running", json_true());
	}
	json_array_foreach (records, i, session) {
		if (!g_hash_table_add(running, session_key(session)))
			continue;
		for (size_t field = 0; field < G_N_ELEMENTS(internal); field++)
			json_object_del(session, internal[field]);
		json_object_set_new(session, "running", json_false());
		json_array_append(sessions, session);
	}
}

/* Every tenant's, unless one is named: this is the operator's view. */
static json_t *list_sessions(const char *tenant_flag, GError **error)
{
	json_t *sessions = box_list_sessions(error);

	if (sessions && list_all)
		add_sleeping(sessions);
	for (size_t i = tenant_flag ? json_array_size(sessions) : 0; i-- > 0;)
		if (g_strcmp0(box_json_string(json_array_get(sessions, i), "tenant"), tenant_flag) != 0)
			json_array_remove(sessions, i);
	return sessions;
}

static char *cell(const json_t *value)
{
	if (json_is_string(value))
		return g_strdup(json_string_value(value));
	if (!value || json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0))
		return g_strdup("-");
	return json_is_array(value) ? box_json_join(value, ", ") : box_json_dump(value);
}

/* `columns` holds a heading and a field for each column. */
static void print_objects(const json_t *objects, const char *const (*columns)[2], size_t count)
{
	g_autoptr(GPtrArray) rows = box_table_new();

	for (size_t i = 0; i <= json_array_size(objects); i++) {
		char **row = g_new0(char *, count + 1);

		for (size_t column = 0; column < count; column++)
			row[column] = i ? cell(json_object_get(json_array_get(objects, i - 1), columns[column][1]))
					: g_strdup(columns[column][0]);
		g_ptr_array_add(rows, row);
	}
	box_print_table(rows);
}

static int run_list(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	static const char *const columns[][2] = {
		{ "NAME", "session_id" },           { "TENANT", "tenant" },          { "BACKEND", "backend" },
		{ "COMMANDS", "running_commands" }, { "LAST USED", "last_used_at" }, { "WORKSPACE", "workspace" },
		{ "PROFILE", "profile" },           { "RUNNING", "running" },
	};
	json_auto_t *sessions = list_sessions(flags->tenant, error);

	if (sessions && flags->json)
		box_json_print_new(json_pack("{sb sO}", "ok", true, "sessions", sessions));
	else if (json_array_size(sessions) > 0)
		print_objects(sessions, columns, G_N_ELEMENTS(columns) - (list_all ? 0 : 2));
	return 0;
}

static void print_ports(const json_t *ports)
{
	static const char *const columns[][2] = { { "PORT", "port" },
						  { "HOST ADDRESS", "host_address" },
						  { "HOST PORT", "host_port" } };

	print_objects(ports, columns, G_N_ELEMENTS(columns));
}

static void print_session(const json_t *session)
{
	static const char *const fields[] = {
		"session_id", "tenant",       "backend",          "isolated",   "profile",
		"workspace",  "network_mode", "allow_hosts",      "secrets",    "cpus",
		"memory_mb",  "pids",         "disk_mb",          "unenforced", "stand_ins",
		"created_at", "last_used_at", "running_commands", "keeper_pid"
	};
	static const char *const mount_columns[][2] = { { "MOUNT", "target" },
							{ "SOURCE", "source" },
							{ "WRITABLE", "writable" } };
	static const char *const process_columns[][2] = {
		{ "PROCESS", "name" }, { "STATUS", "status" }, { "EXIT CODE", "exit_code" }, { "STARTED", "started_at" }
	};
	g_autoptr(GPtrArray) rows = box_table_new();
	const json_t *mounts = json_object_get(session, "mounts"), *processes = json_object_get(session, "processes");
	json_t *warning;
	size_t index;

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		g_autofree char *value = cell(json_object_get(session, fields[i]));

		BOX_TABLE_ADD(rows, fields[i], value);
	}
	json_array_foreach (json_object_get(session, "warnings"), index, warning)
		BOX_TABLE_ADD(rows, "warning", box_json_string(warning, "problem"));
	box_print_table(rows);
	if (json_array_size(mounts) > 0) {
		putchar('\n');
		print_objects(mounts, mount_columns, G_N_ELEMENTS(mount_columns));
	}
	if (json_array_size(json_object_get(session, "ports")) > 0) {
		putchar('\n');
		print_ports(json_object_get(session, "ports"));
	}
	if (json_array_size(processes) > 0) {
		putchar('\n');
		print_objects(processes, process_columns, G_N_ELEMENTS(process_columns));
	}
}

static int run_show(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *reply = ask_session("show", arguments[0], NULL, flags->tenant, error);
	json_auto_t *flat = json_pack("{sb}", "ok", true);

	if (!reply)
		return 0;
	json_object_update(flat, json_object_get(reply, "session"));
	if (flags->json)
		box_json_print(flat);
	else
		print_session(flat);
	return 0;
}

/* Returns whether the session was stopped. Even then *error is set, if changes to files were lost with it. */
static bool ask_to_stop(const char *tenant, const char *name, GError **error)
{
	json_auto_t *fields = json_pack("{sb}", "asks_unsaved", true);
	json_auto_t *reply = box_ask(
		&(struct box_request){ .op = "stop", .fields = fields, .tenant = tenant, .session = name }, 0, error);

	if (json_object_get(reply, "unsaved")) {
		box_error_from_json(json_object_get(reply, "unsaved"), error);
		g_prefix_error(error, "session \"%s\": ", name);
	}
	return reply != NULL;
}

static void stop_every_session(json_t *stopped, const char *tenant_flag, GError **error)
{
	json_auto_t *sessions = list_sessions(tenant_flag, error);
	g_autoptr(BoxSpec) spec = locate(tenant_flag, NULL);
	json_t *session;
	size_t i;

	json_array_foreach (sessions, i, session) {
		const char *name = box_json_string(session, "session_id");
		g_autoptr(GError) failure = NULL;

		/* It may have ended by itself since it was listed. */
		if (!ask_to_stop(box_json_string(session, "tenant"), name, &failure))
			continue;
		json_array_append_new(stopped, json_string(name));
		if (failure && *error)
			box_warn("%s", failure->message);
		else if (failure)
			*error = g_steal_pointer(&failure);
	}
	box_keeper_remove_dead_sockets();
	box_records_forget_all(spec);
}

/* A session that has idled out still has its record, and forgetting that counts as stopping it. */
static bool stop_session(const char *name, const char *tenant_flag, GError **error)
{
	g_autofree char *tenant = NULL;

	if (!box_check_session_name(name, error) || !box_choose_tenant(tenant_flag, &tenant, error))
		return false;
	g_autoptr(BoxSpec) spec = locate(tenant, name);
	bool had_record = box_record_forget(spec);

	if (!ask_to_stop(tenant, name, error) && had_record && box_error_is(*error, BOX_SESSION_NOT_FOUND))
		g_clear_error(error);
	return !*error;
}

static int run_stop(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *stopped = json_array();

	if (stop_all == (arguments[0] != NULL))
		return box_fail(error, BOX_USAGE, NULL, "box session stop needs either names or --all");
	if (stop_all)
		stop_every_session(stopped, flags->tenant, error);
	/* One that is not running does not spare the others. */
	for (char **name = arguments; *name; name++) {
		g_autoptr(GError) failure = NULL;

		if (stop_session(*name, flags->tenant, &failure))
			json_array_append_new(stopped, json_string(*name));
		else if (!*error)
			*error = g_steal_pointer(&failure);
		else
			box_warn("%s", failure->message);
	}
	if (!*error && flags->json)
		box_json_print_new(json_pack("{sb sO}", "ok", true, "stopped", stopped));
	return 0;
}

static int acknowledge(json_t *reply, bool as_json)
{
	if (reply && as_json)
		puts("{\"ok\":true}");
	json_decref(reply);
	return 0;
}

static int run_mount(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *reply = box_config_require_enabled("adding mounts", error)
				     ? ask_session("show", arguments[0], NULL, flags->tenant, error)
				     : NULL;

	if (!reply)
		return 0;
	g_autoptr(BoxSpec) spec = box_spec_from_json(json_object_get(reply, "session"));
	struct box_mount *mount = box_mount_parse(spec, arguments[1], error);

	if (!mount)
		return 0;
	g_ptr_array_set_size(spec->mounts, 0);
	g_ptr_array_add(spec->mounts, mount);
	/* As a mere field, the spec cannot start the session again if it has just ended. */
	json_auto_t *fields = json_pack("{so}", "spec", box_spec_to_json(spec, BOX_SPEC_NAMED));

	json_object_set_new(json_object_get(fields, "spec"), "recorded", json_true());
	return acknowledge(ask_session("show", arguments[0], fields, flags->tenant, error), flags->json);
}

static int run_publish(const struct box_flags *flags, char **arguments, GError **error)
{
	if (!box_config_require_enabled("publishing ports", error) || !box_ports_check(arguments + 1, error))
		return 0;
	json_auto_t *fields = json_pack("{s[s]}", "publish", arguments[1]);
	json_auto_t *reply = ask_session("publish", arguments[0], fields, flags->tenant, error);

	if (reply && flags->json)
		box_json_print(reply);
	else if (reply)
		print_ports(json_object_get(reply, "ports"));
	return 0;
}

static int run_kill(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *fields = json_pack("{so}", "process", box_json_text(arguments[1]));

	return acknowledge(ask_session("kill", arguments[0], fields, flags->tenant, error), flags->json);
}

static int run_attach(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *fields = json_pack("{so}", "process", box_json_text(arguments[1]));
	struct box_relay relay = { .attached = true };
	g_autofree char *tenant = NULL;

	if (!box_check_session_name(arguments[0], error) || !box_choose_tenant(flags->tenant, &tenant, error))
		return 0;
	struct box_request request = { .op = "attach", .fields = fields, .tenant = tenant, .session = arguments[0] };
	json_auto_t *reply = box_relay_run(&request, &relay, error);

	return relay.stdout_closed ? 128 + SIGPIPE : box_result_status(json_object_get(reply, "result"));
}

static const GOptionEntry list_options[] = {
	BOX_FLAG("all", 0, &list_all, "include those that are not running, but have not been stopped"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command session_list_command = {
	.name = "session list",
	.summary = "List the running sessions",
	.options = { list_options },
	.run = run_list,
};

const struct box_command session_show_command = {
	.name = "session show",
	.arguments = "NAME",
	.summary = "Show a session's settings, mounts, ports and named processes",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_show,
};

static const GOptionEntry stop_options[] = {
	BOX_FLAG("all", 0, &stop_all, "stop every session"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command session_stop_command = {
	.name = "session stop",
	.arguments = "NAME...",
	.summary = "End sessions, and forget their settings",
	.options = { stop_options },
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_stop,
};

const struct box_command session_mount_command = {
	.name = "session mount",
	.arguments = "NAME SOURCE[:TARGET[:ro|rw]]",
	.summary = "Add a mount to a running session",
	.min_arguments = 2,
	.max_arguments = 2,
	.run = run_mount,
};

const struct box_command session_publish_command = {
	.name = "session publish",
	.arguments = "NAME [[ADDRESS:]HOSTPORT:]PORT",
	.summary = "Open a running session's port on this machine",
	.min_arguments = 2,
	.max_arguments = 2,
	.run = run_publish,
};

const struct box_command session_attach_command = {
	.name = "session attach",
	.arguments = "NAME PROCESS",
	.summary = "Talk to a named process on stdin and stdout",
	.min_arguments = 2,
	.max_arguments = 2,
	.run = run_attach,
};

const struct box_command session_kill_command = {
	.name = "session kill",
	.arguments = "NAME PROCESS",
	.summary = "End a named process and all that it started",
	.min_arguments = 2,
	.max_arguments = 2,
	.run = run_kill,
};
