#include "common/toolchains/project.h"

#include "common/base/file.h"
#include "common/settings/history.h"
#include "common/settings/setting.h"
#include "common/spec/mount.h"
#include "common/spec/system-paths.h"
#include "common/toolchains/plan.h"
#include "common/toolchains/settings.h"
#include "common/toolchains/table.h"

#include <dirent.h>
#include <unistd.h>

enum {
	MAX_HOPS = 16
};

/* Who has named a directory of programs. */
enum origin {
	CALLER,
	WORKSPACE, /* and so perhaps a command */
};

struct search {
	const struct box_spec *spec;
	json_t *plan;
	GPtrArray *roots; /* for each row of the table, where it may be */
	GHashTable *seen; /* roots that have been shown */
	GPtrArray *path;  /* for the sandbox */
};

static bool has(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	return access(path, F_OK) == 0;
}

/* Another project's venv may be on PATH, and a command may have had that to write in. */
static enum origin author_of(const char *directory)
{
	g_autofree char *real = box_resolve_existing(directory), *written = box_history_find_written(real);

	return written ? WORKSPACE : CALLER;
}

static char **list_roots(const struct box_toolchain *row)
{
	g_autofree char *named = box_path_from_variable(row->variable);
	char **roots = named ? g_strdupv((char *[]){ named, NULL }) : g_strsplit(row->roots ? row->roots : "", " ", -1);

	for (char **root = roots; *root; root++) {
		if (**root == '/')
			continue;
		g_autofree char *written = *root;

		*root = box_absolute_path(written + 2, *written == '~' ? g_get_home_dir() : g_get_user_data_dir());
	}
	return roots;
}

static void show_interpreter(struct search *search, const char *venv, enum origin origin);

static bool show_root(struct search *search, const struct box_toolchain *row, const char *root)
{
	if (g_hash_table_contains(search->seen, root))
		return true;
	if (!box_plan_show(search->plan, search->spec, root, row->parts ? row->parts : box_installed_parts,
			   row->secrets))
		return false;
	g_hash_table_add(search->seen, g_strdup(root));
	/* A manager must be told where its versions are. A place that is only written to stays the sandbox's own. */
	if (row->variable && row->parts && !g_str_equal(row->parts, "bin"))
		box_plan_set(search->plan, "env", row->variable, root);
	if (!row->parts && has(root, "pyvenv.cfg"))
		show_interpreter(search, root, author_of(root));
	return true;
}

static bool show_installation(struct search *search, const struct box_toolchain *row, const char *directory)
{
	g_autofree char *prefix = g_path_get_dirname(directory);
	bool fits = g_str_has_suffix(directory, "bin") && has(directory, ".") && !box_toolchain_is_shared(prefix);

	return fits && show_root(search, row, prefix);
}

/* Shows the toolchain that a directory of programs belongs to, if there is one. */
static bool show_toolchain(struct search *search, const char *directory, enum origin origin)
{
	g_autofree char *parent = g_path_get_dirname(directory);

	if (box_plan_covers(search->plan, directory))
		return true;
	for (guint i = 0; i < search->roots->len; i++) {
		const struct box_toolchain *row = &box_toolchains[i];

		if (origin == WORKSPACE && !row->has_pythons)
			continue;
		for (char **root = search->roots->pdata[i]; *root; root++)
			if (box_path_beneath(directory, *root) &&
			    (row->parts ? show_root(search, row, *root) : show_installation(search, row, directory)) &&
			    box_plan_covers(search->plan, directory))
				return true;
		if (origin == CALLER && row->marker && has(parent, row->marker) && !box_toolchain_is_shared(parent))
			return show_root(search, row, parent) && box_plan_covers(search->plan, directory);
	}
	return false;
}

/* Follows a program's symlinks for as long as they stay in the workspace or in toolchains. */
static bool follow(struct search *search, const char *program, enum origin origin)
{
	g_autofree char *path = g_strdup(program);

	for (int hops = 0; hops < MAX_HOPS; hops++) {
		g_autofree char *directory = g_path_get_dirname(path), *link = NULL;

		if (box_path_beneath(directory, search->spec->workspace))
			origin = WORKSPACE;
		else if (!show_toolchain(search, directory, origin))
			return false;
		link = g_file_read_link(path, NULL);
		if (!link)
			return true;
		if (origin == CALLER && !box_path_beneath(directory, "/usr"))
			origin = author_of(directory);
		g_free(path);
		path = box_absolute_path(link, directory);
	}
	return false;
}

/* A venv made with copies has no symlink to its base. */
static void show_interpreter(struct search *search, const char *venv, enum origin origin)
{
	g_autofree char *text = box_read_setting_file(venv, "pyvenv.cfg");
	g_autofree char *python = g_build_filename(venv, "bin", "python", NULL);
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

	if (text)
		follow(search, python, origin);
	for (char **line = lines; *line; line++) {
		if (g_str_has_prefix(*line, "home = /")) {
			g_autofree char *base = box_absolute_path("python3", g_strchomp(strchr(*line, '/')));

			follow(search, base, origin);
			return;
		}
	}
}

/* Returns the program that a symlink in a directory on PATH leads to, if that is shown. */
static char *follow_link(struct search *search, const char *directory, const char *path, enum origin origin)
{
	g_autofree char *link = g_file_read_link(path, NULL);
	g_autofree char *end = link ? box_absolute_path(link, directory) : NULL;

	return end && follow(search, end, origin) ? g_steal_pointer(&end) : NULL;
}

/* Of a directory such as ~/.local/bin, shows the links into toolchains and the managers, but no script. */
static bool show_some(struct search *search, const char *directory)
{
	DIR *listing = opendir(directory);
	bool visible = box_plan_covers(search->plan, directory), any = false;
	enum origin origin = visible ? CALLER : author_of(directory);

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

static void add_to_path(struct search *search, const char *directory)
{
	if (!g_ptr_array_find_with_equal_func(search->path, directory, g_str_equal, NULL))
		g_ptr_array_add(search->path, g_strdup(directory));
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
static char *show_directory(struct search *search, const char *directory)
{
	const struct box_spec *spec = search->spec;
	const char *in_workspace = box_path_beneath(directory, spec->workspace);

	if (in_workspace) {
		g_autofree char *venv = g_path_get_dirname(directory);

		show_interpreter(search, venv, WORKSPACE);
		return g_build_filename(spec->workspace_target, in_workspace, NULL);
	}
	/* The other system directories are long, and their links lead nowhere else. */
	if (g_str_equal(directory, "/usr/local/bin"))
		show_some(search, directory);
	if (box_plan_covers(search->plan, directory))
		return g_strdup(directory);
	if (access(directory, F_OK) < 0)
		return NULL;
	if (show_toolchain(search, directory, CALLER) || show_some(search, directory) || has_mount(spec, directory))
		return g_strdup(directory);
	/* The project may have been reached by a symlink. */
	g_autofree char *real = box_resolve_existing(directory);

	return box_path_beneath(real, spec->workspace) ? show_directory(search, real) : NULL;
}

static void walk_path(struct search *search, const char *path)
{
	g_auto(GStrv) entries = g_strsplit(path ? path : "", ":", -1);

	for (char **entry = entries; *entry; entry++) {
		bool usable = **entry == '/' && g_utf8_validate(*entry, -1, NULL);
		g_autofree char *directory = usable ? box_absolute_path(*entry, "/") : NULL;
		g_autofree char *inside = directory ? show_directory(search, directory) : NULL;

		if (inside)
			add_to_path(search, inside);
	}
}

static void set_path(struct search *search)
{
	g_auto(GStrv) usual = g_strsplit(BOX_SYSTEM_PATH, ":", -1);

	for (char **directory = usual; *directory; directory++)
		add_to_path(search, *directory);
	if (access(BOX_NIXOS_PROGRAMS, F_OK) == 0)
		add_to_path(search, BOX_NIXOS_PROGRAMS "/bin");
	g_ptr_array_add(search->path, NULL);
	g_autofree char *joined = g_strjoinv(":", (char **)search->path->pdata);

	box_plan_set(search->plan, "env", "PATH", joined);
}

static bool is_on_path(const struct search *search, const char *program)
{
	for (guint i = 0; i < search->path->len; i++)
		if (has(search->path->pdata[i], program))
			return true;
	return false;
}

static void show_managed(struct search *search)
{
	for (guint i = 0; i < search->roots->len; i++) {
		const struct box_toolchain *row = &box_toolchains[i];
		char **roots = search->roots->pdata[i];

		if (row->program && access(*roots, F_OK) == 0 && is_on_path(search, row->program))
			show_root(search, row, *roots);
	}
}

/* Build tools go by these before PATH. */
static void show_named_installations(struct search *search)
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

static void show_project_venvs(struct search *search)
{
	for (const char *const *name = (const char *[]){ ".venv", "venv", "env", NULL }; *name; name++) {
		g_autofree char *venv = g_build_filename(search->spec->workspace, *name, NULL);

		show_interpreter(search, venv, WORKSPACE);
	}
}

json_t *box_project_toolchains(const struct box_spec *spec)
{
	if (!spec->project || spec->no_toolchains)
		return json_object();
	g_autoptr(GPtrArray) roots = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
	g_autoptr(GPtrArray) path = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct search search = { spec, box_plan_new(), roots, seen, path };

	for (const struct box_toolchain *row = box_toolchains; row->roots || row->marker; row++)
		g_ptr_array_add(roots, list_roots(row));
	walk_path(&search, g_getenv("PATH"));
	show_managed(&search);
	show_named_installations(&search);
	show_project_venvs(&search);
	set_path(&search);
	box_plan_versions(search.plan, spec);
	json_object_set_new(search.plan, "offline", box_plan_dependencies(spec));
	return search.plan;
}
