#include "box-mcp/servers/mounts.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/setting.h"
#include "common/spec/abilities.h"
#include "common/spec/mount.h"
#include "common/toolchains/plan.h"

enum {
	MAX_EXPLAINED = 8
};

bool mounts_are_absent(const struct box_spec *spec)
{
	return !box_backend_candidate(spec->backend, spec->image, 0)->isolates;
}

bool mounts_show_system(const struct box_spec *spec)
{
	return !box_backend_runs_image(spec->backend, spec->image);
}

bool mounts_cover(const struct box_spec *spec, const char *inside)
{
	return box_plan_covers(json_object_get(spec->toolchains, "program"), inside) ||
	       box_path_beneath(inside, "/dev") || box_path_beneath(inside, "/proc") || mounts_are_absent(spec) ||
	       box_mount_holding(spec, inside) || (spec->workspace && box_path_beneath(inside, spec->workspace_target));
}

bool mounts_add(struct box_spec *spec, const char *path, GError **error)
{
	if (mounts_cover(spec, path))
		return true;
	struct box_mount *mount = box_mount_check(spec, path, NULL, false, error);

	if (mount)
		g_ptr_array_add(spec->mounts, mount);
	return mount != NULL;
}

static bool is_package(const char *directory)
{
	static const char *const marks[] = { "package.json", "pyproject.toml", "setup.py", "deno.json", "Gemfile" };

	for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
		g_autofree char *mark = g_build_filename(directory, marks[i], NULL);

		if (g_file_test(mark, G_FILE_TEST_EXISTS))
			return true;
	}
	return false;
}

/* A script needs what it imports: its package, else its directory, but never the whole of a home. */
static char *with_its_imports(const char *path)
{
	const char *modules = strstr(path, "/node_modules/");

	if (!g_regex_match_simple("\\.([cm]?[jt]s|py|rb)$", path, 0, 0))
		return g_strdup(path);
	if (modules)
		return g_strndup(path, modules - path + strlen("/node_modules"));
	g_autofree char *nearest = g_path_get_dirname(path), *above = g_strdup(nearest);

	for (; strchr(above + 1, '/') && !box_path_beneath(g_get_home_dir(), above); *strrchr(above, '/') = '\0')
		if (is_package(above))
			return g_steal_pointer(&above);
	return g_strdup(g_str_equal(above, nearest) ? path : nearest);
}

char *mounts_advice(const struct box_spec *spec, const char *path, const char *written)
{
	const char *in_workspace = spec->workspace ? box_path_beneath(path, spec->workspace) : NULL;
	g_autofree char *inside = in_workspace ? g_build_filename(spec->workspace_target, in_workspace, NULL) : NULL;
	const char *rewrite = g_path_is_absolute(written) ? "" : " and write that full path";
	g_autofree char *shared = with_its_imports(path);

	if (mounts_cover(spec, path))
		return g_strdup_printf("write it as %s, or use -w", path);
	if (inside)
		return g_strdup_printf("write it as %s, or add --mount %s%s", inside, shared, rewrite);
	return g_strdup_printf("add --mount %s (with :rw to let it write)%s, or give a workspace with -w", shared,
			       rewrite);
}

/* The word, or the value of an --option=value. */
static const char *value_of(const char *word)
{
	const char *equals = strchr(word, '=');

	return *word != '-' ? word : equals ? equals + 1 : "";
}

/* The host's path that a name seems to mean, if the server will not find it by that name. */
static char *hidden_path(const struct box_spec *spec, const char *name, const char *workdir, const char *directory)
{
	if (!*name || strlen(name) >= PATH_MAX)
		return NULL;
	/* Some servers expand a tilde themselves, but to the sandbox's home. */
	g_autofree char *meant = g_str_has_prefix(name, "~/") ? g_build_filename(g_get_home_dir(), name + 1, NULL)
							      : box_absolute_path(name, directory);
	g_autofree char *inside = box_absolute_path(name, workdir);
	g_autofree char *found = box_host_side(spec, inside);

	if (g_str_equal(meant, "/") || !g_file_test(meant, G_FILE_TEST_EXISTS) ||
	    (mounts_cover(spec, inside) && g_file_test(found, G_FILE_TEST_EXISTS)))
		return NULL;
	return g_steal_pointer(&meant);
}

struct explanation {
	const struct box_spec *spec;
	const char *workdir, *directory;
	GString *text;
	int count;
};

static void explain(struct explanation *so_far, const char *kind, const char *shown, const char *name)
{
	g_autofree char *path = so_far->count < MAX_EXPLAINED
					? hidden_path(so_far->spec, name, so_far->workdir, so_far->directory)
					: NULL;
	g_autofree char *advice = path ? mounts_advice(so_far->spec, path, name) : NULL;

	if (path)
		g_string_append_printf(so_far->text, "%sthe %s %s is not visible in the sandbox: %s",
				       so_far->count++ ? "; " : "", kind, shown, advice);
}

char *mounts_explain(const struct box_spec *spec, const struct box_launch *launch, const json_t *server)
{
	/* A running session may have mounts that the spec does not tell of, and an image has files of its own. */
	if (spec->session || spec->image)
		return NULL;
	struct explanation so_far = { spec, launch->workdir ? launch->workdir : spec->workspace_target,
				      box_json_string(server, "directory"), g_string_new(NULL), 0 };
	const char *name;
	json_t *value;

	for (char **word = launch->argv + 1; *word; word++)
		explain(&so_far, "argument", *word, value_of(*word));
	/* A value without a slash is more likely a word that happens to be a file's name. */
	json_object_foreach (json_object_get(server, "env"), name, value)
		if (strchr(json_string_value(value), '/') && !g_str_equal(name, "PATH"))
			explain(&so_far, "path in", name, json_string_value(value));
	return g_string_free(so_far.text, so_far.count == 0);
}
