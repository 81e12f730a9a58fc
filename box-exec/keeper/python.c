#include "box-exec/keeper/python.h"

#include "box-exec/keeper/state.h"
#include "common/base/file.h"
#include "common/skills/skill.h"

#include <fcntl.h>

/* The script travels in a variable, so that the command's own line numbers stay as they were. */
#define SCRIPT_VARIABLE "BOX_PYTHON_ENV_SCRIPT"

static const unsigned char script[] = {
#include "python-env.inc"
	0
};

struct use {
	const struct box_mount *mount;
	gssize rank; /* the lowest is first on PATH */
};

static bool has_manifest(const struct box_mount *mount)
{
	BOX_AUTO_FD int package = open(mount->source, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return package >= 0 && box_skill_has_python_manifest(package);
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

		if (use.rank >= 0 && !strchr(name, '/') && has_manifest(mount))
			g_array_append_val(uses, use);
	}
	g_array_sort(uses, compare_ranks);
	return uses;
}

static void append_step(GString *prologue, const struct box_spec *spec, const struct box_mount *mount)
{
	const char *name = box_spec_skill_path(spec, mount->target);
	g_autofree char *state = g_build_filename(spec->workspace_target, ".skill-envs", name, NULL);
	const char *arguments[] = { name, mount->target, state, spec->network_mode != BOX_NETWORK_OFF ? "on" : "off" };

	g_string_append(prologue, "box_env=$(/bin/sh -c \"$" SCRIPT_VARIABLE "\" box");
	for (size_t i = 0; i < G_N_ELEMENTS(arguments); i++) {
		g_autofree char *quoted = g_shell_quote(arguments[i]);

		g_string_append_printf(prologue, " %s", quoted);
	}
	g_string_append(prologue,
			" </dev/null) || exit; "
			"[ -z \"$box_env\" ] || export VIRTUAL_ENV=\"$box_env\" PATH=\"$box_env/bin:$PATH\"; ");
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

	if (uses->len == 0)
		return;
	g_autoptr(GString) prologue = g_string_new(NULL);

	for (guint i = uses->len; i-- > 0;)
		append_step(prologue, spec, g_array_index(uses, struct use, i).mount);
	g_string_append(prologue, "unset box_env " SCRIPT_VARIABLE "; ");
	put_before(launch, prologue->str);
	launch->env = g_environ_setenv(launch->env, SCRIPT_VARIABLE, (const char *)script, TRUE);
}
