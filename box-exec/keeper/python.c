#include "box-exec/keeper/python.h"

#include "box-exec/keeper/state.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/skills/environment.h"

#include <fcntl.h>
#include <unistd.h>

struct use {
	const struct box_mount *mount;
	gssize rank; /* the lowest is first on PATH */
};

static bool has_manifest(const struct box_mount *mount)
{
	BOX_AUTO_FD int package = open(mount->source, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return package >= 0 && box_skill_has_python_manifest(package);
}

/* The target of the skill's shared environment, or NULL if it has none. */
static const char *find_shared(const struct box_spec *spec, const struct box_mount *skill)
{
	g_autofree char *target = box_environment_target(spec, box_spec_skill_path(spec, skill->target));
	const struct box_mount *mount = box_spec_find_mount(spec, target);

	return mount && access(mount->source, F_OK) == 0 ? mount->target : NULL;
}

/* All that can point at a skill, the strongest sign first. */
static char *gather_signs(const struct box_launch *launch, const json_t *named)
{
	g_autofree char *command = launch->argv ? g_strjoinv(" ", launch->argv) : NULL;
	GString *signs = g_string_new(launch->workdir);
	json_t *name;
	size_t i;

	g_string_append_printf(signs, " %s", command ? command : launch->script);
	json_array_foreach (named, i, name)
		g_string_append_printf(signs, " " BOX_SKILLS_DIRECTORY "/%s", json_string_value(name));
	return g_string_free(signs, FALSE);
}

static int compare_ranks(const void *a, const void *b)
{
	gssize one = ((const struct use *)a)->rank, other = ((const struct use *)b)->rank;

	return (one > other) - (one < other);
}

static GArray *find_uses(const struct box_spec *spec, const struct box_launch *launch, const json_t *named)
{
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(spec);
	g_autofree char *signs = skills->len ? gather_signs(launch, named) : NULL;
	GArray *uses = g_array_new(FALSE, FALSE, sizeof(struct use));

	for (guint i = 0; i < skills->len; i++) {
		const struct box_mount *mount = skills->pdata[i];
		const char *name = box_spec_skill_path(spec, mount->target);
		struct use use = { mount, box_find_skill_mention(signs, name) };

		if (use.rank >= 0 && !strchr(name, '/') && (has_manifest(mount) || find_shared(spec, mount)))
			g_array_append_val(uses, use);
	}
	g_array_sort(uses, compare_ranks);
	return uses;
}

static void append_step(GString *prologue, const struct box_spec *spec, const struct box_mount *mount, bool quiet)
{
	const char *name = box_spec_skill_path(spec, mount->target);
	g_autofree char *state = g_build_filename(spec->workspace_target, ".skill-envs", name, NULL);
	g_autofree char *shared = box_environment_target(spec, name);
	const char *network = spec->network_mode != BOX_NETWORK_OFF ? "on" : "off";
	const char *arguments[] = { name, mount->target, shared, state, network };

	g_string_append(prologue, "box_env=$(" BOX_PYTHON_ENV_COMMAND " use");
	for (size_t i = 0; i < G_N_ELEMENTS(arguments); i++) {
		g_autofree char *quoted = g_shell_quote(arguments[i]);

		g_string_append_printf(prologue, " %s", quoted);
	}
	g_string_append_printf(prologue,
			       " </dev/null%s); "
			       "[ -z \"$box_env\" ] || export VIRTUAL_ENV=\"$box_env\" PATH=\"$box_env/bin:$PATH\"; ",
			       quiet ? " 2>/dev/null" : "");
}

/* Every command can import from every shared environment, by way of the sitecustomize.py that each of them holds. */
static void append_shared(GString *prologue, const struct box_spec *spec)
{
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(spec);
	bool hooked = false;

	for (guint i = 0; i < skills->len; i++) {
		const struct box_mount *mount = skills->pdata[i];
		const char *shared = find_shared(spec, mount);

		if (!shared)
			continue;
		g_autofree char *venv = g_shell_quote(shared), *skill = g_shell_quote(mount->target);

		if (!hooked)
			g_string_append_printf(prologue, "export PYTHONPATH=%s/hook\"${PYTHONPATH:+:$PYTHONPATH}\"; ",
					       venv);
		g_string_append_printf(prologue, "export PATH=\"$PATH\":%s/bin BOX_SKILL_PATHS=%s%s:%s; ", venv,
				       hooked ? "\"$BOX_SKILL_PATHS\":" : "", venv, skill);
		hooked = true;
	}
}

/* Only such a command is told that a skill's packages are missing. */
static bool may_run_python(const struct box_launch *launch)
{
	g_autofree char *text = launch->argv ? g_strjoinv(" ", launch->argv) : g_strdup(launch->script);

	return strstr(text, "python") || strstr(text, ".py");
}

static void put_before(struct box_launch *launch, const char *prologue)
{
	g_autofree char *text = g_strconcat(prologue, launch->argv ? "exec \"$@\"" : launch->script, NULL);

	if (!launch->argv) {
		g_free(launch->script);
		launch->script = g_steal_pointer(&text);
		return;
	}
	g_autoptr(GStrvBuilder) argv = g_strv_builder_new();

	g_strv_builder_add_many(argv, "/bin/sh", "-c", text, "box", NULL);
	g_strv_builder_addv(argv, (const char **)launch->argv);
	g_strfreev(launch->argv);
	launch->argv = g_strv_builder_end(argv);
}

void python_prepare(struct box_launch *launch, const json_t *named)
{
	const struct box_spec *spec = keeper.sandbox.spec;
	g_autoptr(GArray) uses = find_uses(spec, launch, named);
	g_autoptr(GString) prologue = g_string_new(NULL);

	for (guint i = uses->len; i-- > 0;)
		append_step(prologue, spec, g_array_index(uses, struct use, i).mount, !may_run_python(launch));
	if (uses->len > 0) {
		g_string_append(prologue, "unset box_env " BOX_PYTHON_ENV_VARIABLE "; ");
		launch->env = g_environ_setenv(launch->env, BOX_PYTHON_ENV_VARIABLE,
					       (const char *)box_python_env_script, TRUE);
	}
	append_shared(prologue, spec);
	if (prologue->len > 0)
		put_before(launch, prologue->str);
}
