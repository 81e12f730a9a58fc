#include "box-skill/environment/check.h"

#include "box-skill/environment/needs.h"
#include "box-skill/environment/run.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/skills/activation.h"
#include "common/skills/environment.h"

static const unsigned char probe_script[] = {
#include "box-skill/environment/probe.sh.inc"
	0
};

static const unsigned char imports_script[] = {
#include "box-skill/environment/imports.py.inc"
	0
};

static const char *wording(const char *kind)
{
	static const char *const kinds[][2] = {
		{ "environment", "an up-to-date Python environment for" },
		{ "program", "the program" },
		{ "variable", "the variable" },
		{ "import", "the Python module" },
		{ "node_module", "the Node package" },
		{ "syntax", "a Python that can parse" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (g_strcmp0(kinds[i][0], kind) == 0)
			return kinds[i][1];
	return NULL;
}

static json_t *read_report(const char *report, GError **error)
{
	g_auto(GStrv) lines = g_strsplit(report, "\n", -1);

	if (!g_strv_contains((const char *const *)lines, "done")) {
		box_fail(error, BOX_FAILED, NULL, "the check ended early");
		return NULL;
	}
	json_t *missing = json_array();

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) parts = g_strsplit(*line, " ", 2);

		if (wording(parts[0]) && parts[1])
			json_array_append_new(missing, json_pack("{ss ss}", "kind", parts[0], "name", parts[1]));
	}
	return missing;
}

/* Other skills' environments would hide what this one lacks. */
static struct box_spec *probe_spec(const struct box_spec *like)
{
	struct box_spec *spec = run_single_spec(like);

	for (guint i = spec->mounts->len; i-- > 0;) {
		struct box_mount *mount = spec->mounts->pdata[i];

		mount->writable = false;
		if (box_spec_skill_path(spec, mount->target))
			g_ptr_array_remove_index(spec->mounts, i);
	}
	spec->workspace_writable = false;
	spec->log = false;
	box_spec_set_network(spec, BOX_NETWORK_OFF, NULL);
	return spec;
}

static char **probe_command(const char *name, const char *environment, const GPtrArray *needs)
{
	g_autoptr(GStrvBuilder) argv = g_strv_builder_new();

	g_strv_builder_add_many(argv, "/bin/sh", "-c", (const char *)probe_script, "box", name, environment, NULL);
	for (guint i = 0; i < needs->len; i++)
		g_strv_builder_add(argv, needs->pdata[i]);
	return g_strv_builder_end(argv);
}

json_t *check_find_missing(const struct box_spec *like, const struct box_skill *skill, char **env, double timeout_sec,
			   GError **error)
{
	g_autoptr(GPtrArray) needs = needs_list(skill);

	if (needs->len == 0 && !skill->python_project)
		return json_array();
	g_autoptr(BoxSpec) spec = probe_spec(like);
	json_auto_t *named = json_array();

	if (!run_check_isolated(spec, error) ||
	    !box_skills_add_mounts(spec, (char *[]){ skill->name, NULL }, named, error))
		return NULL;
	g_autofree char *environment = box_environment_target(spec, skill->name);
	g_auto(BoxLaunch) launch = {
		.argv = probe_command(skill->name, environment, needs),
		.env = g_environ_setenv(g_strdupv(env), "BOX_PYTHON_IMPORTS", (const char *)imports_script, TRUE),
		.workdir = g_build_filename(spec->workspace_target, BOX_SKILLS_DIRECTORY, skill->name, NULL),
	};

	launch.env = g_environ_setenv(launch.env, "BOX_PROBE_ENV_SCRIPT", (const char *)box_python_env_script, TRUE);
	g_autofree char *report = run_in_sandbox(
		spec, &launch, json_pack("{sf sO}", "timeout_sec", timeout_sec, "python_skills", named), error);

	return report ? read_report(report, error) : NULL;
}

char *check_describe(const json_t *missing)
{
	GString *text = g_string_new(NULL);
	json_t *item;
	size_t i;

	json_array_foreach (missing, i, item) {
		g_autofree char *name = box_printable_line(box_json_string(item, "name"));

		g_string_append_printf(text, "%s%s %s", i ? ", " : "", wording(box_json_string(item, "kind")), name);
	}
	g_string_replace(text, "|", " or ", 0);
	return g_string_free(text, FALSE);
}
