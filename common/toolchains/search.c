#include "common/toolchains/search.h"

#include "common/base/file.h"
#include "common/settings/history.h"
#include "common/settings/setting.h"
#include "common/spec/mount.h"
#include "common/toolchains/plan.h"
#include "common/toolchains/table.h"

#include <unistd.h>

enum {
	MAX_HOPS = 16
};

bool box_has_entry(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	return access(path, F_OK) == 0;
}

/* Another project's venv may be on PATH, and a command may have had that to write in. */
enum box_origin box_author_of(const char *directory)
{
	g_autofree char *real = box_resolve_existing(directory), *written = box_history_find_written(real);

	return written ? BOX_BY_WORKSPACE : BOX_BY_CALLER;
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

void box_search_init(struct box_search *search, const struct box_spec *spec)
{
	*search = (struct box_search){ spec, box_plan_new(), g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev),
				       g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
				       g_ptr_array_new_with_free_func(g_free) };
	for (const struct box_toolchain *row = box_toolchains; row->roots || row->marker; row++)
		g_ptr_array_add(search->roots, list_roots(row));
}

void box_search_clear(struct box_search *search)
{
	json_decref(search->plan);
	g_ptr_array_unref(search->roots);
	g_hash_table_unref(search->seen);
	g_ptr_array_unref(search->path);
}

static bool show_root(struct box_search *search, const struct box_toolchain *row, const char *root)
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
	if (!row->parts && box_has_entry(root, "pyvenv.cfg"))
		box_search_venv(search, root, box_author_of(root));
	return true;
}

static bool show_installation(struct box_search *search, const struct box_toolchain *row, const char *directory)
{
	g_autofree char *prefix = g_path_get_dirname(directory);
	bool fits =
		g_str_has_suffix(directory, "bin") && box_has_entry(directory, ".") && !box_toolchain_is_shared(prefix);

	return fits && show_root(search, row, prefix);
}

bool box_search_directory(struct box_search *search, const char *directory, enum box_origin origin)
{
	g_autofree char *parent = g_path_get_dirname(directory);

	if (box_plan_covers(search->plan, directory))
		return true;
	for (guint i = 0; i < search->roots->len; i++) {
		const struct box_toolchain *row = &box_toolchains[i];

		if (origin == BOX_BY_WORKSPACE && !row->has_pythons)
			continue;
		for (char **root = search->roots->pdata[i]; *root; root++)
			if (box_path_beneath(directory, *root) &&
			    (row->parts ? show_root(search, row, *root) : show_installation(search, row, directory)) &&
			    box_plan_covers(search->plan, directory))
				return true;
		if (origin != BOX_BY_WORKSPACE && row->marker && box_has_entry(parent, row->marker) &&
		    !box_toolchain_is_shared(parent))
			return show_root(search, row, parent) && box_plan_covers(search->plan, directory);
	}
	return false;
}

/* Of a program that belongs to no known toolchain, shows what looks like its installation, or else the one file. */
static bool show_unknown(struct box_search *search, const char *program, const char *end)
{
	g_autofree char *directory = g_path_get_dirname(program), *prefix = g_path_get_dirname(directory);
	const char *modules = strstr(program, "/node_modules/");
	g_autofree char *packages = modules ? g_strndup(program, modules - program + strlen("/node_modules")) : NULL;

	if (packages && box_plan_show(search->plan, search->spec, packages, ".", NULL))
		return true;
	if (g_str_has_suffix(directory, "/shims") && box_has_entry(prefix, "versions") &&
	    box_plan_show(search->plan, search->spec, prefix, box_pyenv_parts, NULL))
		return true;
	if (box_has_entry(prefix, "lib") && show_installation(search, &(struct box_toolchain){ 0 }, directory))
		return true;
	box_plan_set(search->plan, "links", program, end);
	return end || box_plan_show_at(search->plan, search->spec, program, program);
}

/* Where a symlink leads, or NULL. One in a directory such as ~/bin may climb from where that really is. */
static char *next_hop(const struct box_spec *spec, const char *inside, enum box_origin origin)
{
	g_autofree char *path = box_host_side(spec, inside), *link = g_file_read_link(path, NULL);
	g_autofree char *directory = g_path_get_dirname(inside);
	bool climbs = link && origin == BOX_BY_NAME && g_str_has_prefix(link, "../") && g_str_equal(path, inside);
	g_autofree char *real = climbs ? box_resolve_existing(directory) : NULL;

	return link ? box_absolute_path(link, real ? real : directory) : NULL;
}

static bool is_writable(const struct box_spec *spec, const char *inside)
{
	const struct box_mount *mount = box_mount_holding(spec, inside);

	return mount ? mount->writable : box_in_workspace(spec, inside) != NULL;
}

enum box_origin box_search_trust(const struct box_search *search, const char *program, enum box_origin origin)
{
	if (origin == BOX_BY_WORKSPACE || box_path_beneath(program, "/usr"))
		return origin;
	g_autofree char *path = box_host_side(search->spec, program), *directory = g_path_get_dirname(path);

	return is_writable(search->spec, program) || box_author_of(directory) == BOX_BY_WORKSPACE ? BOX_BY_WORKSPACE
												  : origin;
}

static bool show_hop(struct box_search *search, const char *program, const char *end, enum box_origin origin)
{
	g_autofree char *directory = g_path_get_dirname(program);

	return is_writable(search->spec, program) || box_search_directory(search, directory, origin) ||
	       box_mount_holding(search->spec, program) || box_plan_covers(search->plan, program) ||
	       (origin == BOX_BY_NAME && show_unknown(search, program, end));
}

bool box_search_program(struct box_search *search, const char *program, enum box_origin origin, GPtrArray *trail)
{
	g_autofree char *path = g_strdup(program);

	for (int hops = 0; hops < MAX_HOPS; hops++) {
		g_autofree char *end = next_hop(search->spec, path, origin);

		if (!show_hop(search, path, end, origin))
			return false;
		if (trail)
			g_ptr_array_add(trail, g_strdup(path));
		if (!end)
			return true;
		origin = box_search_trust(search, path, origin);
		g_free(path);
		path = g_steal_pointer(&end);
	}
	return false;
}

/* A venv made with copies has no symlink to its base. */
void box_search_venv(struct box_search *search, const char *venv, enum box_origin origin)
{
	g_autofree char *host_side = box_host_side(search->spec, venv);
	g_autofree char *text = box_read_setting_file(host_side, "pyvenv.cfg");
	g_autofree char *python = g_build_filename(venv, "bin", "python", NULL);
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

	if (text)
		box_search_program(search, python, origin, NULL);
	for (char **line = lines; *line; line++) {
		if (g_str_has_prefix(*line, "home = /")) {
			g_autofree char *base = box_absolute_path("python3", g_strchomp(strchr(*line, '/')));

			box_search_program(search, base, origin, NULL);
			return;
		}
	}
}

void box_search_add_to_path(struct box_search *search, const char *directory)
{
	if (!g_ptr_array_find_with_equal_func(search->path, directory, g_str_equal, NULL))
		g_ptr_array_add(search->path, g_strdup(directory));
}

static bool is_on_path(const struct box_search *search, const char *program)
{
	for (guint i = 0; i < search->path->len; i++)
		if (box_has_entry(search->path->pdata[i], program))
			return true;
	return false;
}

void box_search_managed(struct box_search *search)
{
	for (guint i = 0; i < search->roots->len; i++) {
		const struct box_toolchain *row = &box_toolchains[i];
		char **roots = search->roots->pdata[i];

		if (row->program && access(*roots, F_OK) == 0 && is_on_path(search, row->program))
			show_root(search, row, *roots);
	}
}
