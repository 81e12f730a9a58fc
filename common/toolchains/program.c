#include "common/toolchains/program.h"

#include "common/base/file.h"
#include "common/settings/setting.h"
#include "common/toolchains/plan.h"
#include "common/toolchains/search.h"
#include "common/toolchains/settings.h"

#include <fcntl.h>
#include <unistd.h>

enum {
	MAX_PROGRAMS = 256,
	MAX_SHEBANG = 256,
};

struct chain {
	struct box_search *search;
	char *const *directories;
	GHashTable *seen; /* programs */
};

static void provide(struct chain *chain, const char *program, enum box_origin origin);

static bool is_named(const char *path, const char *name)
{
	return g_str_equal(strrchr(path, '/') + 1, name);
}

static bool is_program(const char *path)
{
	return g_file_test(path, G_FILE_TEST_IS_REGULAR) && access(path, X_OK) == 0;
}

char *box_program_find(const struct box_spec *spec, char *const *directories, const char *name)
{
	for (; *directories; directories++) {
		g_autofree char *path = **directories == '/' ? box_absolute_path(name, *directories) : NULL;
		g_autofree char *host_side = path ? box_host_side(spec, path) : NULL;

		if (path && is_program(host_side))
			return g_steal_pointer(&path);
	}
	return NULL;
}

/* What lies beside the programs so far comes first, so that npx gets the node that it was installed with. */
static void provide_by_name(struct chain *chain, const char *name)
{
	GPtrArray *beside = chain->search->path;
	char *found = NULL;

	for (guint i = beside->len; !found && i-- > 0;)
		found = box_program_find(chain->search->spec, (char *[]){ beside->pdata[i], NULL }, name);
	g_autofree char *path = found ? found : box_program_find(chain->search->spec, chain->directories, name);

	if (path)
		provide(chain, path, BOX_BY_NAME);
}

static char **read_shebang(const char *path)
{
	char line[MAX_SHEBANG] = "";
	BOX_AUTO_FD int fd = is_program(path) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 0 || !g_str_has_prefix(line, "#!"))
		return NULL;
	line[strcspn(line, "\n")] = '\0';
	return g_strsplit_set(g_strstrip(line + 2), " \t", -1);
}

/* What `pip install --user` has put beside a script. */
static void show_user_packages(struct box_search *search, const char *script)
{
	g_autofree char *base = box_absolute_path("../..", script), *libraries = g_build_filename(base, "lib", NULL);
	g_autoptr(GDir) listing = is_named(base, ".local") ? g_dir_open(libraries, 0, NULL) : NULL;

	for (const char *name; listing && (name = g_dir_read_name(listing));) {
		g_autofree char *packages = g_build_filename(libraries, name, NULL);

		if (g_str_has_prefix(name, "python") && box_plan_show(search->plan, search->spec, packages, ".", NULL))
			box_plan_set(search->plan, "env", "PYTHONUSERBASE", base);
	}
}

/* All that a file in a sandbox's reach may ask for by name. Any other could be a personal script, with a token in it.
 */
static bool is_interpreter(const char *name)
{
	return g_regex_match_simple("^(python[0-9.]*|node|deno|bun|uv)$", name, 0, 0);
}

static void provide_interpreter(struct chain *chain, const char *script, enum box_origin origin)
{
	g_autofree char *host_side = box_host_side(chain->search->spec, script);
	g_auto(GStrv) words = read_shebang(host_side);

	if (!words || !words[0] || words[0][0] != '/')
		return;
	g_autofree char *interpreter = box_absolute_path(words[0], "/");
	char **word = words + 1;

	provide(chain, interpreter, origin);
	if (strstr(interpreter, "/python"))
		show_user_packages(chain->search, script);
	while (*word && (!**word || **word == '-' || strchr(*word, '=')))
		word++;
	if (*word && is_named(interpreter, "env") && !strchr(*word, '/') &&
	    (origin == BOX_BY_NAME || is_interpreter(*word)))
		provide_by_name(chain, *word);
}

static int newest_first(const void *a, const void *b)
{
	return strverscmp(*(char *const *)b, *(char *const *)a);
}

/* They go on PATH, which leaves uv free to download others into the cache. */
static void provide_uv_pythons(struct chain *chain)
{
	const char *chosen = g_getenv("UV_PYTHON_INSTALL_DIR");
	g_autofree char *root = box_absolute_path(chosen && *chosen ? chosen : "uv/python", g_get_user_data_dir());
	BOX_AUTO_FD int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_autoptr(GPtrArray) names = directory < 0 ? NULL : box_list_directory(directory);
	bool found = false;

	if (names)
		g_ptr_array_sort(names, newest_first);
	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *python = g_build_filename(root, names->pdata[i], "bin", "python3", NULL);

		if (is_program(python)) {
			provide(chain, python, BOX_BY_NAME);
			found = true;
		}
	}
	if (!found)
		provide_by_name(chain, "python3");
}

/* A package's own bin, such as npm's, holds scripts that are not meant to be found by name. */
static bool belongs_on_path(const char *directory, bool is_first)
{
	g_auto(GStrv) usual = g_strsplit(BOX_SYSTEM_PATH, ":", -1);

	return !g_strv_contains((const char *const *)usual, directory) && !strchr(directory, ':') &&
	       (is_first || (is_named(directory, "bin") && !strstr(directory, "/node_modules/")));
}

static void provide(struct chain *chain, const char *program, enum box_origin origin)
{
	g_autoptr(GPtrArray) trail = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *host_side = box_host_side(chain->search->spec, program);
	struct stat st;

	if (lstat(host_side, &st) < 0 || S_ISDIR(st.st_mode) || g_hash_table_size(chain->seen) >= MAX_PROGRAMS ||
	    !g_hash_table_add(chain->seen, g_strdup(program)) ||
	    !box_search_program(chain->search, program, origin, trail))
		return;
	for (guint i = 0; i < trail->len; i++) {
		g_autofree char *directory = g_path_get_dirname(trail->pdata[i]),
				*prefix = g_path_get_dirname(directory);

		origin = box_search_trust(chain->search, trail->pdata[i], origin);
		box_search_venv(chain->search, prefix, origin);
		if (belongs_on_path(directory, i == 0))
			box_search_add_to_path(chain->search, directory);
	}
	provide_interpreter(chain, trail->pdata[trail->len - 1], origin);
	if (is_named(program, "uvx"))
		provide_by_name(chain, "uv");
	if (is_named(program, "uv"))
		provide_uv_pythons(chain);
}

/* They are the program's alone, and not those of other commands in its session. */
static void move_variables(struct box_search *search, struct box_launch *launch)
{
	json_t *variables = json_object_get(search->plan, "env"), *value;
	const char *given = g_environ_getenv(launch->env, "PATH"), *name;

	if (search->path->len > 0) {
		g_ptr_array_add(search->path, g_strdup(given ? given : BOX_HOST_PATH));
		g_ptr_array_add(search->path, NULL);
		g_autofree char *joined = g_strjoinv(":", (char **)search->path->pdata);

		launch->env = g_environ_setenv(launch->env, "PATH", joined, TRUE);
	}
	json_object_del(variables, "UV_PYTHON_INSTALL_DIR");
	json_object_foreach (variables, name, value)
		launch->env = g_environ_setenv(launch->env, name, json_string_value(value), FALSE);
	json_object_clear(variables);
}

void box_program_toolchain(struct box_spec *spec, struct box_launch *launch, char *const *directories)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_auto(BoxSearch) search;
	struct chain chain = { &search, directories, seen };

	box_search_init(&search, spec);
	provide(&chain, launch->argv[0], BOX_BY_NAME);
	/* Its shims call it by name. */
	if (json_object_get(json_object_get(search.plan, "env"), "ASDF_DATA_DIR"))
		provide_by_name(&chain, "asdf");
	box_search_managed(&search);
	/* A server's home is a mount, in which nothing is made. Managers look in / too, as it is above every directory.
	 */
	box_plan_versions(search.plan, spec, "/");
	move_variables(&search, launch);
	json_object_set(spec->toolchains, "program", search.plan);
}
