/* box call exec */
#include "box-exec/backends/select.h"
#include "box-exec/cli/advice.h"
#include "box-exec/cli/commands.h"
#include "box-exec/cli/excerpt.h"
#include "common/audit/audit.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/relay.h"
#include "common/settings/config.h"
#include "common/settings/profile.h"
#include "common/settings/setting.h"
#include "common/spec/host-path.h"
#include "common/toolchains/not-found.h"
#include "common/tools/table.h"
#include "common/tools/tool.h"

enum {
	LONGEST_TIMEOUT_SEC = 365 * 86400
};

struct timeout {
	double seconds, most;
	bool lowered; /* from what the model asked for */
};

/* A session that was joined by name keeps its own profile. */
static struct timeout choose_timeout(const struct box_spec *spec, const json_t *arguments, double flag,
				     const char *timeout_flag)
{
	const struct box_profile *profile = box_profile_find(spec->profile);
	double most = (profile ? profile : box_profile_current())->max_timeout_sec;

	if (timeout_flag)
		most = flag > 0 ? flag : LONGEST_TIMEOUT_SEC;
	double asked = (double)box_json_int(arguments, "timeout_sec");

	return (struct timeout){ MIN(asked, most), most, asked > MAX(most, BOX_TOOL_TIMEOUT_SEC) };
}

static bool take_workdir(const struct box_spec *spec, struct box_launch *launch, const char *workdir, GError **error)
{
	if (!workdir)
		return true;
	if (strlen(workdir) >= PATH_MAX)
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "\"workdir\" is longer than %d bytes", PATH_MAX - 1);
	g_autofree char *absolute = box_absolute_path(workdir, BOX_WORKSPACE);

	g_free(launch->workdir);
	launch->workdir = box_host_path_translate(spec, absolute);
	return box_path_beneath(launch->workdir, BOX_WORKSPACE) ||
	       box_fail(error, BOX_OUTSIDE_WORKSPACE, "give a directory under /workspace",
			"the workdir %s is outside the workspace", workdir);
}

static void add_variables(struct box_launch *launch, json_t *variables)
{
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();
	const char *name;
	json_t *value;

	g_strv_builder_addv(all, (const char **)launch->env);
	json_object_foreach (variables, name, value) {
		g_autofree char *assignment = g_strconcat(name, "=", json_string_value(value), NULL);

		if (!g_environ_getenv(launch->env, name))
			g_strv_builder_add(all, assignment);
	}
	g_strfreev(launch->env);
	launch->env = g_strv_builder_end(all);
}

/* The launch holds what the operator's flags say. */
static bool take_arguments(const struct box_spec *spec, struct box_launch *launch, const json_t *arguments,
			   GError **error)
{
	const char *command = box_json_string(arguments, "command");

	if (!command[strspn(command, " \t\r\n")])
		return box_fail(error, BOX_BAD_ARGUMENT, "give the shell text to run", "\"command\" is empty");
	launch->script = g_strdup(command);
	add_variables(launch, json_object_get(arguments, "env"));
	return take_workdir(spec, launch, box_json_string(arguments, "workdir"), error);
}

static json_t *preview(const json_t *result)
{
	json_t *out = json_object_get(result, "stdout"), *err = json_object_get(result, "stderr");

	if (!json_string_length(out) || !json_string_length(err))
		return json_incref(json_string_length(out) ? out : err);
	return json_pack("s+%++%", "stdout:\n", json_string_value(out), json_string_length(out), "\n\nstderr:\n",
			 json_string_value(err), json_string_length(err));
}

static void hint_at_timeout(GString *hint, struct timeout timeout)
{
	g_string_append_printf(hint, "The command was killed after %.15g s. ", timeout.seconds);
	if (timeout.seconds < timeout.most)
		g_string_append_printf(hint, "Raise timeout_sec (at most %.15g), or run", timeout.most);
	else
		g_string_append(hint, "That is the most allowed: run");
	g_string_append(hint, " it in the background, as in `COMMAND >log 2>&1 &`, and read the log later. ");
}

static void hint_at_limit(GString *hint, const struct box_spec *spec, const char *limit)
{
	g_autofree char *advice = advice_on_limit(spec, limit);

	if (g_str_equal(limit, "memory"))
		g_string_append_printf(
			hint, "The sandbox ran out of its %" G_GINT64_FORMAT " MiB of memory: work on less at a time. ",
			spec->memory_mb);
	else if (g_str_equal(limit, "pids"))
		g_string_append_printf(hint,
				       "The sandbox reached its limit of %" G_GINT64_FORMAT
				       " processes and threads: start fewer, or end background jobs. ",
				       spec->pids);
	else if (g_str_equal(limit, "disk"))
		g_string_append_printf(hint,
				       "The workspace, /tmp and $HOME are over their limit of %" G_GINT64_FORMAT
				       " MiB or %" G_GINT64_FORMAT
				       " files: delete some in a command of its own, and then write again. ",
				       spec->disk_mb, spec->disk_entries);
	else
		g_string_append_printf(hint, "The sandbox reached its %s limit. ", limit);
	g_string_append_printf(hint, "The operator can raise it with %s. ", advice);
}

static void hint_at_skill(GString *hint, const struct box_spec *spec, const struct box_launch *launch)
{
	g_autofree char *text = g_strjoin(" ", launch->script, launch->workdir, NULL);
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(spec);

	for (guint i = 0; i < skills->len; i++) {
		const struct box_mount *mount = skills->pdata[i];

		if (box_find_skill_mention(text, box_spec_skill_path(spec, mount->target)) >= 0)
			return;
	}
	if (strstr(text, BOX_SKILLS_DIRECTORY "/"))
		g_string_append(hint, "Commands see a skill only once it has been activated: call activate first. ");
}

static void add_hint(json_t *result, const json_t *reply, const struct box_spec *spec, const struct box_launch *launch,
		     struct timeout timeout)
{
	const json_t *outcome = json_object_get(reply, "result");
	g_autofree char *hidden = box_explain_not_found(reply, launch);
	g_autoptr(GString) hint = g_string_new(NULL);
	const char *limit = box_json_string(result, "limit_hit"), *refusal = box_json_string(outcome, "refusal");
	const char *disk_notice = box_json_string(outcome, "disk_notice");
	const char *network_notice = box_json_string(outcome, "network_notice");

	if (g_strcmp0(box_json_string(result, "status"), "timed_out") == 0)
		hint_at_timeout(hint, timeout);
	else if (timeout.lowered)
		g_string_append_printf(hint, "timeout_sec was lowered to %.15g, the most allowed. ", timeout.most);
	if (!box_json_bool(result, "ok"))
		hint_at_skill(hint, spec, launch);
	if (hidden)
		g_string_append_printf(hint, "%s. Only the user can change that. ", hidden);
	if (disk_notice)
		g_string_append_printf(hint, "%c%s. ", g_ascii_toupper(*disk_notice), disk_notice + 1);
	if (limit && !(disk_notice && g_str_equal(limit, "disk")))
		hint_at_limit(hint, spec, limit);
	if (box_json_string(outcome, "protection_notice"))
		g_string_append_printf(hint, "%s. ", box_json_string(outcome, "protection_notice"));
	if (network_notice)
		g_string_append_printf(hint, "%c%s. ", g_ascii_toupper(*network_notice), network_notice + 1);
	if (refusal)
		g_string_append_printf(hint, "Trying again will not help: %s. ", refusal);
	if (box_json_bool(result, "truncated"))
		g_string_append(hint, "The middle of the output was cut. To see it, filter the output, or send it to a "
				      "file, as in `COMMAND >log 2>&1`, and read that in parts.");
	if (hint->len)
		json_object_set_new(result, "hint", box_json_text(g_strchomp(hint->str)));
}

/* The keeper's other fields would only cost the model tokens. */
static json_t *describe(const json_t *outcome, struct excerpt streams[2])
{
	static const char *const fields[] = { "ok",          "session_id", "backend",    "status",   "exit_code",
					      "duration_ms", "limit_hit",  "unenforced", "isolated", "refused_hosts" };
	json_t *result = json_object();

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		json_object_set(result, fields[i], json_object_get(outcome, fields[i]));
	excerpt_report(&streams[0], "stdout", result);
	excerpt_report(&streams[1], "stderr", result);
	bool truncated = box_json_bool(result, "stdout_truncated") || box_json_bool(result, "stderr_truncated");

	json_object_set_new(result, "preview", preview(result));
	json_object_set_new(result, "truncated", json_boolean(truncated));
	return result;
}

static void on_output(void *user, int stream, const char *bytes, size_t length)
{
	excerpt_add((struct excerpt *)user + stream - 1, bytes, length);
}

static json_t *run_launch(const struct box_spec *spec, const struct box_launch *launch, struct timeout timeout,
			  GError **error)
{
	struct excerpt streams[2] = { 0 };
	json_auto_t *fields = json_pack("{sf s[]}", "timeout_sec", timeout.seconds, "python_skills");
	struct box_request request = { .op = "run", .fields = fields, .spec = spec, .launch = launch };
	struct box_relay relay = { .no_input = true, .output = on_output, .user = streams };
	json_auto_t *reply = box_relay_run(&request, &relay, error);
	json_t *result = reply ? describe(json_object_get(reply, "result"), streams) : NULL;

	if (result)
		add_hint(result, reply, spec, launch, timeout);
	excerpt_clear(&streams[0]);
	excerpt_clear(&streams[1]);
	return result;
}

/* Commands share their session's mounts, so none can be hidden from just one. */
static bool check_binding(const struct box_spec *spec, GError **error)
{
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(spec);

	for (guint i = 0; i < skills->len; i++) {
		const char *path = box_spec_skill_path(spec, ((const struct box_mount *)skills->pdata[i])->target);
		g_autofree char *name = g_strndup(path, strcspn(path, "/"));

		if (!box_spec_binds(spec, name))
			return box_fail(error, BOX_SESSION_CONFLICT, "give each binding a session of its own",
					"the session \"%s\" has mounts that --only does not allow", spec->session);
	}
	return true;
}

static json_t *exec_tool(const struct box_flags *flags, const struct box_spec *spec, const json_t *arguments,
			 GError **error)
{
	g_auto(BoxLaunch) launch = { 0 };
	double timeout_flag;

	if (!box_config_require_enabled("running commands", error) ||
	    !backend_check_name(box_config_string("backend"), error) ||
	    !box_run_flags(flags, &timeout_flag, &launch.workdir, &launch.env, error) ||
	    !take_arguments(spec, &launch, arguments, error) || !check_binding(spec, error)) {
		struct box_launch asked = { .script = (char *)box_json_string(arguments, "command") };

		box_audit(spec, "command", box_audit_refused(box_audit_command(&asked), *error));
		return NULL;
	}
	return run_launch(spec, &launch, choose_timeout(spec, arguments, timeout_flag, flags->timeout), error);
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "exec", exec_tool, error);
}

const struct box_command call_exec_command = BOX_TOOL_COMMAND("exec", "Run a model's command in the sandbox", run_call);
