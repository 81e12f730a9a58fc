#include "common/toolchains/project.h"

#include "common/base/file.h"
#include "common/settings/setting.h"
#include "common/spec/mount.h"
#include "common/spec/system-paths.h"
#include "common/toolchains/plan.h"
#include "common/toolchains/search.h"
#include "common/toolchains/settings.h"
#include "common/toolchains/table.h"

#include <dirent.h>
#include <unistd.h>

/* Returns the program that a symlink in a directory on PATH leads to, if that is shown. */
static char *follow_link(struct box_search *search, const char *directory, const char *path, enum box_origin origin)
{
	g_autofree char *link = g_file_read_link(path, NULL);
	g_autofree char *end = link ? box_absolute_path(link, directory) : NULL;

	return end && box_search_program(search, end, origin, NULL) ? g_steal_pointer(&end) : NULL;
}

/* Of a directory such as ~/.local/bin, shows the links into toolchains and the managers, but no script. */
static bool show_some(struct box_search *search, const char *directory)
{
	DIR *listing = opendir(directory);
	bool visible = box_plan_covers(search->plan, directory), any = false;
	enum box_origin origin = visible ? BOX_BY_CALLER : box_author_of(directory);

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		bool manager = box_toolchain_is_manager(entry->d_name);

		if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN && !manager)
			continue;
		g_autofree char *path = g_build_filename(directory, entry->d_name, NULL);
		g_autofree char *end = follow_link(search, directory, path, origin);

		if (!visible && end)
			box_plan_set(search->plan, "links", path, end);
		any |= !visible && (end || (manager && box_plan_show_at(search->plan, search->spec, path, path)));
	}
	if (listing)
		closedir(listing);
	return any;
}

/* Whether --mount has brought the directory, or a program in it. */
static bool has_mount(const struct box_spec *spec, const char *directory)
{
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (box_path_beneath(directory, mount->target) || box_path_beneath(mount->target, directory))
			return true;
	}
	return false;
}

/* Shows what may be shown of a directory that the caller has named. Returns its path inside, or NULL. */
static char *show_directory(struct box_search *search, const char *directory)
{
	const struct box_spec *spec = search->spec;
	const char *in_workspace = box_path_beneath(directory, spec->workspace);

	if (in_workspace) {
		g_autofree char *venv = g_path_get_dirname(directory);

		box_search_venv(search, venv, BOX_BY_WORKSPACE);
		return g_build_filename(spec->workspace_target, in_workspace, NULL);
	}
	/* The other system directories are long, and their links lead nowhere else. */
	if (g_str_equal(directory, "/usr/local/bin"))
		show_some(search, directory);
	if (box_plan_covers(search->plan, directory))
		return g_strdup(directory);
	if (access(directory, F_OK) < 0)
		return NULL;
	if (box_search_directory(search, directory, BOX_BY_CALLER) || show_some(search, directory) ||
	    has_mount(spec, directory))
		return g_strdup(directory);
	/* The project may have been reached by a symlink. */
	g_autofree char *real = box_resolve_existing(directory);

	return box_path_beneath(real, spec->workspace) ? show_directory(search, real) : NULL;
}

static void walk_path(struct box_search *search, const char *path)
{
	g_auto(GStrv) entries = g_strsplit(path ? path : "", ":", -1);

	for (char **entry = entries; *entry; entry++) {
		bool usable = **entry == '/' && g_utf8_validate(*entry, -1, NULL);
		g_autofree char *directory = usable ? box_absolute_path(*entry, "/") : NULL;
		g_autofree char *inside = directory ? show_directory(search, directory) : NULL;

		if (inside)
			box_search_add_to_path(search, inside);
	}
}

static void set_path(struct box_search *search)
{
	g_auto(GStrv) usual = g_strsplit(BOX_SYSTEM_PATH, ":", -1);

	for (char **directory = usual; *directory; directory++)
		box_search_add_to_path(search, *directory);
	if (access(BOX_NIXOS_PROGRAMS, F_OK) == 0)
		box_search_add_to_path(search, BOX_NIXOS_PROGRAMS "/bin");
	g_ptr_array_add(search->path, NULL);
	g_autofree char *joined = g_strjoinv(":", (char **)search->path->pdata);

	box_plan_set(search->plan, "env", "PATH", joined);
}

/* Build tools go by these before PATH. */
static void show_named_installations(struct box_search *search)
{
	static const char *const names[] = { "JAVA_HOME", "GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *prefix = box_path_from_variable(names[i]);
		g_autofree char *programs = prefix ? g_build_filename(prefix, "bin", NULL) : NULL;
		g_autofree char *inside = programs ? show_directory(search, programs) : NULL;
		g_autofree char *value = inside ? g_path_get_dirname(inside) : NULL;

		box_plan_set(search->plan, "env", names[i], value);
	}
}

static void show_project_venvs(struct box_search *search)
{
	for (const char *const *name = (const char *[]){ ".venv", "venv", "env", NULL }; *name; name++) {
		g_autofree char *venv = g_build_filename(search->spec->workspace, *name, NULL);

		box_search_venv(search, venv, BOX_BY_WORKSPACE);
	}
}

static json_t *plan_project(const struct box_spec *spec)
{
	g_auto(BoxSearch) search;

	box_search_init(&search, spec);
	walk_path(&search, g_getenv("PATH"));
	box_search_managed(&search);
	show_named_installations(&search);
	show_project_venvs(&search);
	set_path(&search);
	box_plan_versions(search.plan, spec, BOX_HOME);
	json_object_set_new(search.plan, "offline", box_plan_dependencies(spec));
	return json_incref(search.plan);
}

json_t *box_project_toolchains(const struct box_spec *spec)
{
	json_t *plan = spec->project && !spec->no_toolchains && !spec->image ? plan_project(spec) : json_object();

	json_object_set(plan, "program", json_object_get(spec->toolchains, "program"));
	return plan;
}
