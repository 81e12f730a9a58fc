/* box call exec, and box call process */
#include "box-exec/backends/select.h"
#include "box-exec/cli/call-process.h"
#include "box-exec/cli/call-result.h"
#include "box-exec/cli/commands.h"
#include "common/audit/audit.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/tools/tool.h"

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
	bool background = box_json_bool(arguments, "background");
	double timeout_flag;

	if (!box_config_require_enabled("running commands", error) ||
	    (background && !box_tool_check_allowed("process", error)) ||
	    !backend_check_name(box_config_string("backend"), error) ||
	    !box_run_flags(flags, &timeout_flag, &launch.workdir, &launch.env, error) ||
	    !call_take_arguments(spec, &launch, arguments, error) || !check_binding(spec, error)) {
		struct box_launch asked = { .script = (char *)box_json_string(arguments, "command") };

		box_audit(spec, "command", box_audit_refused(box_audit_command(&asked), *error));
		return NULL;
	}
	struct timeout timeout = call_choose_timeout(spec, arguments, timeout_flag, flags->timeout);

	if (!background)
		return call_run(spec, &launch, timeout, error);
	json_t *result = call_start_process(spec, &launch, timeout.seconds, error);

	/* Replaces the advice to leave timeout_sec out. */
	if (result && timeout.binding)
		json_object_set_new(result, "hint",
				    json_sprintf("It will be killed after %.15g s. No command may run past %.15g s.",
						 timeout.seconds, timeout.most));
	return result;
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "exec", exec_tool, error);
}

/* To type into a shell is to run commands. */
static json_t *process_tool(const struct box_flags *flags G_GNUC_UNUSED, const struct box_spec *spec,
			    const json_t *arguments, GError **error)
{
	if (!box_config_require_enabled("running commands", error) || !check_binding(spec, error))
		return NULL;
	return call_steer_process(spec, arguments, error);
}

static int run_process(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "process", process_tool, error);
}

const struct box_command call_process_command =
	BOX_TOOL_COMMAND("process", "Read, type into, kill or list a model's commands in the background", run_process);
const struct box_command call_exec_command = BOX_TOOL_COMMAND("exec", "Run a model's command in the sandbox", run_call);
