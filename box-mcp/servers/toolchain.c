#include "box-mcp/servers/toolchain.h"

#include "box-mcp/servers/mounts.h"
#include "common/base/file.h"
#include "common/settings/setting.h"
#include "common/spec/mount.h"
#include "common/spec/system-paths.h"
#include "common/toolchains/table.h"

#include <fcntl.h>
#include <unistd.h>

#define SYSTEM_PATH BOX_SYSTEM_PATH ":" BOX_NIXOS_PROGRAMS "/bin"

enum {
	MAX_PROGRAMS = 256,
	MAX_SHEBANG = 256,
};

struct toolchain {
	struct box_spec *spec;
	struct box_launch *launch;
	char **search;
	GPtrArray *path; /* directories to put before the system's */
	GHashTable *seen;
	bool wary; /* the file being followed is one that a sandbox can change */
	GError *error;
};

static void expose(struct toolchain *chain, const char *program);

static bool has(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	return access(path, F_OK) == 0;
}

static bool is_named(const char *path, const char *name)
{
	return g_str_equal(strrchr(path, '/') + 1, name);
}

static void mount_path(struct toolchain *chain, const char *path)
{
	if (!chain->error && access(path, F_OK) == 0)
		mounts_add(chain->spec, path, &chain->error);
}

static void mount_parts(struct toolchain *chain, const char *prefix, const char *parts)
{
	g_auto(GStrv) names = g_strsplit(parts, " ", -1);

	for (char **name = names; *name; name++) {
		g_autofree char *path = g_build_filename(prefix, *name, NULL);

		mount_path(chain, path);
	}
}

static void set_default(struct toolchain *chain, const char *name, const char *value)
{
	if (value)
		chain->launch->env = g_environ_setenv(chain->launch->env, name, value, FALSE);
}

static void expose_in(struct toolchain *chain, const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	expose(chain, path);
}

/* A venv made with copies has no symlink to its base. */
static void expose_venv_base(struct toolchain *chain, const char *prefix)
{
	g_autofree char *host_prefix = mounts_host_path(chain->spec, prefix);
	g_autofree char *path = g_build_filename(host_prefix, "pyvenv.cfg", NULL);
	g_autoptr(GString) text = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? box_read_at(AT_FDCWD, path, 65536) : NULL;
	g_auto(GStrv) lines = g_strsplit(text ? text->str : "", "\n", -1);

	if (text)
		expose_in(chain, prefix, "bin/python");
	for (char **line = lines; *line; line++) {
		if (g_str_has_prefix(*line, "home = /")) {
			g_autofree char *home = box_absolute_path(g_strchomp(strchr(*line, '/')), "/");

			expose_in(chain, home, "python3");
		}
	}
}

enum installation {
	NO_INSTALLATION,
	NODE_MODULES,
	PYENV,
	PREFIX
};

static enum installation classify(const char *program)
{
	g_autofree char *directory = g_path_get_dirname(program), *prefix = g_path_get_dirname(directory);

	if (strstr(program, "/node_modules/"))
		return NODE_MODULES;
	if (is_named(directory, "shims") && has(prefix, "versions") && !box_toolchain_is_shared(prefix))
		return PYENV;
	return is_named(directory, "bin") && has(prefix, "lib") && !box_toolchain_is_shared(prefix) ? PREFIX
												    : NO_INSTALLATION;
}

static void mount_installation(struct toolchain *chain, const char *program)
{
	g_autofree char *directory = g_path_get_dirname(program), *prefix = g_path_get_dirname(directory);
	enum installation kind = classify(program);

	if (kind == NODE_MODULES) {
		g_autofree char *modules =
			g_strndup(program, strstr(program, "/node_modules/") - program + strlen("/node_modules"));

		mount_path(chain, modules);
	} else if (kind == PYENV) {
		mount_parts(chain, prefix, box_pyenv_parts);
		set_default(chain, "PYENV_VERSION", g_getenv("PYENV_VERSION"));
	} else if (kind == PREFIX) {
		mount_parts(chain, prefix, box_installed_parts);
	} else {
		mount_path(chain, program);
	}
}

static bool is_program(const char *path)
{
	return g_file_test(path, G_FILE_TEST_IS_REGULAR) && access(path, X_OK) == 0;
}

static char *find(const struct toolchain *chain, const char *name, const char *first)
{
	g_autofree char *beside = first ? g_build_filename(first, name, NULL) : NULL;

	if (beside && is_program(beside))
		return g_steal_pointer(&beside);
	for (char **directory = chain->search; *directory; directory++) {
		g_autofree char *path = **directory == '/' ? box_absolute_path(name, *directory) : NULL;
		g_autofree char *host_path = path ? mounts_host_path(chain->spec, path) : NULL;

		if (path && is_program(host_path))
			return g_steal_pointer(&path);
	}
	return NULL;
}

/* Where a symlink leads, or NULL. */
static char *next_hop(const struct toolchain *chain, const char *inside)
{
	g_autofree char *directory = g_path_get_dirname(inside), *name = g_path_get_basename(inside);
	g_autofree char *host_directory = mounts_host_path(chain->spec, directory);
	g_autofree char *path = g_build_filename(host_directory, name, NULL), *link = g_file_read_link(path, NULL);
	g_autofree char *base =
		g_str_equal(directory, host_directory) ? box_resolve_existing(directory) : g_strdup(directory);

	return link ? box_absolute_path(link, base) : NULL;
}

/*
 * Exposes a program, and returns the path to run it by. A lone symlink, as in ~/.local/bin, can only be mounted as
 * a copy of its end, which would not find its libraries; so it is stepped over.
 */
static char *provide(struct toolchain *chain, const char *program)
{
	char *path = g_strdup(program), *next;

	for (int hops = 0; hops < MAX_PROGRAMS && !mounts_cover(chain->spec, path) &&
			   classify(path) == NO_INSTALLATION && (next = next_hop(chain, path));
	     hops++) {
		g_free(path);
		path = next;
	}
	g_autofree char *directory = g_path_get_dirname(path);
	g_auto(GStrv) usual = g_strsplit(SYSTEM_PATH, ":", -1);

	if (!g_strv_contains((const char *const *)usual, directory) && !strchr(directory, ':') &&
	    !g_ptr_array_find_with_equal_func(chain->path, directory, g_str_equal, NULL))
		g_ptr_array_add(chain->path, g_steal_pointer(&directory));
	expose(chain, path);
	return path;
}

static void provide_by_name(struct toolchain *chain, const char *name, const char *first)
{
	g_autofree char *path = strchr(name, '/') ? NULL : find(chain, name, first);

	if (path)
		g_free(provide(chain, path));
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
static void expose_user_packages(struct toolchain *chain, const char *directory)
{
	g_autofree char *base = g_path_get_dirname(directory), *libraries = g_build_filename(base, "lib", NULL);
	g_autoptr(GDir) listing = is_named(base, ".local") ? g_dir_open(libraries, 0, NULL) : NULL;

	for (const char *name; listing && (name = g_dir_read_name(listing));) {
		if (g_str_has_prefix(name, "python")) {
			mount_parts(chain, libraries, name);
			set_default(chain, "PYTHONUSERBASE", base);
		}
	}
}

static void expose_interpreter(struct toolchain *chain, const char *script)
{
	g_autofree char *host_path = mounts_host_path(chain->spec, script), *directory = g_path_get_dirname(script);
	g_auto(GStrv) words = read_shebang(host_path);

	if (!words || !words[0] || words[0][0] != '/')
		return;
	g_autofree char *interpreter = box_absolute_path(words[0], "/");
	char **word = words + 1;

	expose(chain, interpreter);
	if (strstr(interpreter, "/python"))
		expose_user_packages(chain, directory);
	while (*word && (!**word || **word == '-' || strchr(*word, '=')))
		word++;
	if (*word && is_named(interpreter, "env"))
		provide_by_name(chain, *word, directory);
}

static int newest_first(const void *a, const void *b)
{
	return strverscmp(*(char *const *)b, *(char *const *)a);
}

/* They go on PATH, which leaves uv free to download others into the cache. Its credentials lie beside them. */
static void provide_uv_pythons(struct toolchain *chain)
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
			g_free(provide(chain, python));
			found = true;
		}
	}
	if (!found)
		provide_by_name(chain, "python3", NULL);
}

/* Whoever could write a file could make it name any other as its interpreter, and so have that mounted. */
static bool is_sandbox_writable(const struct toolchain *chain, const char *inside)
{
	const struct box_spec *spec = chain->spec;
	const struct box_mount *mount = mounts_find(spec, inside);

	return mount ? mount->writable : spec->workspace && box_path_beneath(inside, spec->workspace_target);
}

static void expose_needs(struct toolchain *chain, const char *program)
{
	g_autofree char *next = next_hop(chain, program);
	g_autofree char *directory = g_path_get_dirname(program), *prefix = g_path_get_dirname(directory);

	if (!mounts_cover(chain->spec, program))
		mount_installation(chain, program);
	expose_interpreter(chain, program);
	if (next)
		expose(chain, next);
	if (is_named(directory, "bin"))
		expose_venv_base(chain, prefix);
	if (is_named(program, "uvx"))
		provide_by_name(chain, "uv", directory);
	if (is_named(program, "uv"))
		provide_uv_pythons(chain);
}

/* All that a file in a sandbox's reach may ask for: an interpreter that has been installed as such. */
static bool is_installed_interpreter(const char *program)
{
	g_autofree char *name = g_path_get_basename(program), *directory = g_path_get_dirname(program);
	g_autofree char *prefix = g_path_get_dirname(directory);

	if (g_str_has_prefix(name, "python"))
		return !has(prefix, "pyvenv.cfg");
	return g_strv_contains((const char *[]){ "node", "deno", "bun", "uv", NULL }, name);
}

static void expose(struct toolchain *chain, const char *program)
{
	bool was_wary = chain->wary;
	bool allowed = mounts_cover(chain->spec, program) ||
		       (is_program(program) && (!chain->wary || is_installed_interpreter(program)));

	if (!allowed || g_hash_table_size(chain->seen) >= MAX_PROGRAMS ||
	    !g_hash_table_add(chain->seen, g_strdup(program)))
		return;
	chain->wary = is_sandbox_writable(chain, program);
	expose_needs(chain, program);
	chain->wary = was_wary;
}

/* A program that lies among the user's own files is theirs to share, along with whatever it needs of them. */
static bool is_installed(const struct toolchain *chain, const char *program)
{
	g_autofree char *directory = g_path_get_dirname(program);

	return is_named(directory, "bin") || classify(program) != NO_INSTALLATION ||
	       g_strv_contains((const char *const *)chain->search, directory);
}

static bool refuse_hidden(const struct box_spec *spec, const char *program, GError **error)
{
	g_autofree char *advice = mounts_advice(spec, program, program);

	return box_fail(error, BOX_PROGRAM_NOT_FOUND, advice, "the program %s is not visible in the sandbox", program);
}

/* The program's path inside. NULL without an error leaves the search to a running session. */
static char *locate(const struct toolchain *chain, const char *directory, GError **error)
{
	const struct box_spec *spec = chain->spec;
	const char *name = chain->launch->argv[0], *workdir = chain->launch->workdir;

	if (!strchr(name, '/')) {
		char *found = find(chain, name, NULL);

		if (!found && !spec->session)
			box_fail(error, BOX_PROGRAM_NOT_FOUND,
				 "install it, or give its full path; one that is not in a bin directory needs --mount",
				 "the program \"%s\" is not on PATH", name);
		return found;
	}
	if (!workdir && spec->workspace)
		workdir = spec->workspace_target;
	g_autofree char *path = box_absolute_path(name, workdir ? workdir : directory);
	bool exists = access(path, F_OK) == 0;

	if (mounts_cover(spec, path) || (exists && is_installed(chain, path)))
		return mounts_are_absent(spec) && workdir ? NULL : g_steal_pointer(&path);
	if (exists && !spec->session)
		refuse_hidden(spec, path, error);
	return NULL;
}

static void set_path(struct toolchain *chain)
{
	const char *given = g_environ_getenv(chain->launch->env, "PATH");

	if (chain->path->len == 0 || mounts_are_absent(chain->spec))
		return;
	g_ptr_array_add(chain->path, g_strdup(given ? given : SYSTEM_PATH));
	g_ptr_array_add(chain->path, NULL);
	g_autofree char *joined = g_strjoinv(":", (char **)chain->path->pdata);

	chain->launch->env = g_environ_setenv(chain->launch->env, "PATH", joined, TRUE);
}

bool toolchain_provide(struct box_spec *spec, struct box_launch *launch, const char *search_path, const char *directory,
		       GError **error)
{
	const char *given = g_environ_getenv(launch->env, "PATH"), *own = g_getenv("PATH");
	g_autofree char *all =
		g_strjoin(":", given ? given : "", search_path ? search_path : "", own ? own : "", SYSTEM_PATH, NULL);
	g_auto(GStrv) search = g_strsplit(all, ":", -1);
	g_autoptr(GPtrArray) path = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct toolchain chain = { .spec = spec, .launch = launch, .search = search, .path = path, .seen = seen };
	g_autofree char *program = locate(&chain, directory, &chain.error);

	if (program) {
		g_free(launch->argv[0]);
		launch->argv[0] = provide(&chain, program);
		set_path(&chain);
	}
	if (chain.error)
		g_propagate_error(error, chain.error);
	return !chain.error;
}
