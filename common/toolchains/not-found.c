#include "common/toolchains/not-found.h"

#include "common/base/file.h"
#include "common/settings/setting.h"
#include "common/spec/abilities.h"
#include "common/spec/mount.h"
#include "common/toolchains/plan.h"
#include "common/toolchains/project.h"
#include "common/toolchains/table.h"

enum {
	MAX_TEXT = 16 << 10,
	MAX_PROGRAMS = 64,
};

/* The first word of a simple command that is neither an assignment nor one that only leads up to the program. */
static char *program_in(const char *command)
{
	static const char *const leading[] = { "",  "if",   "then", "elif", "else",  "while", "until", "do", "!",
					       "{", "exec", "env",  "time", "nohup", "nice",  "bash",  "sh", NULL };
	g_auto(GStrv) words = g_strsplit_set(command, " \t'\"", -1);

	for (char **word = words; *word; word++)
		if (!g_strv_contains(leading, *word) && **word != '-' && !strchr(*word, '='))
			return g_strdup(*word);
	return NULL;
}

static bool is_mounted(const struct box_spec *spec, const char *path)
{
	for (guint i = 0; i < spec->mounts->len; i++)
		if (box_path_beneath(path, ((const struct box_mount *)spec->mounts->pdata[i])->target))
			return true;
	return spec->project && box_path_beneath(path, spec->workspace);
}

static bool is_shown(const struct box_spec *spec, const json_t *plan, const char *path)
{
	return box_plan_covers(plan, path) || is_mounted(spec, path);
}

/* An installation's programs need the rest of it. */
static char *what_to_mount(const char *program)
{
	g_autofree char *directory = g_path_get_dirname(program), *prefix = g_path_get_dirname(directory);
	g_autofree char *libraries = g_build_filename(prefix, "lib", NULL);
	bool whole = g_file_test(libraries, G_FILE_TEST_IS_DIR) && !box_toolchain_is_shared(prefix);

	return g_shell_quote(whole ? prefix : program);
}

/* Whether a project with its toolchains would have the program. */
static bool is_toolchain(const struct box_spec *spec, const char *path)
{
	struct box_spec project = *spec;

	project.project = true;
	project.no_toolchains = false;
	json_auto_t *plan = spec->workspace ? box_project_toolchains(&project) : NULL;

	return box_plan_covers(plan, path);
}

static char *explain(const struct box_spec *spec, const json_t *plan, const char *name)
{
	g_autofree char *found = *name == '/' || !strchr(name, '/') ? g_find_program_in_path(name) : NULL;
	g_autofree char *path = found ? box_absolute_path(found, NULL) : NULL;
	g_autofree char *real = path ? box_resolve_existing(path) : NULL;

	if (!path)
		return NULL;
	if (box_backend_runs_image(spec->backend, spec->image))
		return g_strdup_printf("%s is %s on the host, but this sandbox has only the programs of its image: "
				       "give one that has it with --image",
				       name, path);
	if (is_shown(spec, plan, path) && is_shown(spec, plan, real))
		return NULL;
	const char *hidden = is_shown(spec, plan, path) ? real : path;

	if (is_toolchain(spec, hidden))
		return g_strdup_printf("%s is %s on the host, which is hidden because %s", name, hidden,
				       spec->project
					       ? "toolchains are off: leave out --no-toolchains, or set box.toolchains"
					       : "only a project gets your toolchains: give one with -w DIR");
	g_autofree char *mount = what_to_mount(hidden);

	return g_strdup_printf("%s is %s on the host, which is hidden because it is part of no toolchain that box "
			       "knows, and may hold secrets: --mount %s shows it",
			       name, hidden, mount);
}

char *box_explain_not_found(const json_t *reply, const struct box_launch *launch)
{
	const json_t *sandbox = json_object_get(reply, "not_found_in");
	g_autoptr(BoxSpec) spec = sandbox ? box_spec_from_json(sandbox) : NULL;

	if (!spec || !box_backend_candidate(spec->backend, spec->image, 0)->isolates)
		return NULL;
	box_spec_set_workspace(spec, spec->workspace);
	json_auto_t *plan = box_project_toolchains(spec);
	g_autofree char *whole = launch->argv ? g_strjoinv(" ", launch->argv) : g_strdup(launch->script);
	g_autofree char *text = g_strndup(whole, MAX_TEXT);
	g_auto(GStrv) commands = g_strsplit_set(text, ";&|()`\n", MAX_PROGRAMS);
	char *reason = NULL;

	for (char **command = commands; *command && !reason; command++) {
		g_autofree char *name = program_in(*command);

		reason = name ? explain(spec, plan, name) : NULL;
	}
	return reason;
}
