#include "box-exec/cli/call-launch.h"

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/settings/setting.h"
#include "common/spec/host-path.h"
#include "common/tools/describe.h"
#include "common/tools/table.h"

enum {
	TERMINAL_ROWS = 50,
	TERMINAL_COLUMNS = 200,
};

struct timeout call_choose_timeout(const struct box_spec *spec, const json_t *arguments, double flag,
				   const char *timeout_flag)
{
	double most = box_tool_longest_timeout(spec, flag, timeout_flag);
	double asked = (double)box_json_int(arguments, "timeout_sec");
	bool binding = timeout_flag && flag > 0;

	if (box_json_bool(arguments, "background") && !binding)
		return (struct timeout){ .seconds = asked };
	if (asked == 0)
		asked = box_json_bool(arguments, "background") ? most : BOX_TOOL_TIMEOUT_SEC;
	return (struct timeout){ MIN(asked, most), most, asked > MAX(most, BOX_TOOL_TIMEOUT_SEC), binding };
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

/* Programs draw less on a dumb terminal, and a pager would wait for a key. */
static void give_terminal(struct box_launch *launch)
{
	launch->tty = true;
	launch->rows = TERMINAL_ROWS;
	launch->columns = TERMINAL_COLUMNS;
	launch->env = g_environ_setenv(g_environ_setenv(launch->env, "TERM", "dumb", FALSE), "PAGER", "cat", FALSE);
}

bool call_take_arguments(const struct box_spec *spec, struct box_launch *launch, const json_t *arguments,
			 GError **error)
{
	const char *command = box_json_string(arguments, "command");

	if (!command[strspn(command, " \t\r\n")])
		return box_fail(error, BOX_BAD_ARGUMENT, "give the shell text to run", "\"command\" is empty");
	launch->script = g_strdup(command);
	add_variables(launch, json_object_get(arguments, "env"));
	if (box_json_bool(arguments, "tty"))
		give_terminal(launch);
	return take_workdir(spec, launch, box_json_string(arguments, "workdir"), error);
}
