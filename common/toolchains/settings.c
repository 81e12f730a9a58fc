#include "common/toolchains/settings.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/setting.h"
#include "common/spec/mount.h"
#include "common/toolchains/plan.h"

#include <unistd.h>

static const char *root_of(const json_t *plan, const char *variable)
{
	return box_json_string(json_object_get(plan, "env"), variable);
}

static void pass_variables(json_t *plan)
{
	static const char *const names[] = { "RUSTUP_TOOLCHAIN", "PYENV_VERSION", "UV_PYTHON", "CONDA_DEFAULT_ENV" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		box_plan_set(plan, "env", names[i], g_getenv(names[i]));
	for (char **entry = environ; *entry; entry++) {
		if (!g_str_has_prefix(*entry, "ASDF_") && !g_str_has_prefix(*entry, "MISE_"))
			continue;
		g_autofree char *name = g_strndup(*entry, strcspn(*entry, "="));

		if (g_str_has_suffix(name, "_VERSION"))
			box_plan_set(plan, "env", name, g_getenv(name));
	}
}

/* The rest of the first line that starts with `key`. */
static char *value_in(const char *text, const char *key)
{
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

	for (char **line = lines; *line; line++)
		if (g_str_has_prefix(*line, key))
			return g_strdup(g_strstrip(*line + strlen(key)));
	return NULL;
}

/* The owner's own files are often symlinks into a repository of them. */
static char *read_own_file(const struct box_spec *spec, const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	struct box_mount *checked = access(path, F_OK) == 0 ? box_mount_check(spec, path, NULL, false, NULL) : NULL;
	char *text = checked ? box_read_setting_file(checked->source, NULL) : NULL;

	box_mount_free(checked);
	return text;
}

/* The file that `go env -w` writes is not shown, since a proxy's address can hold a password. */
static char *go_setting(const struct box_spec *spec, const char *name)
{
	if (g_getenv(name) && *g_getenv(name))
		return g_strdup(g_getenv(name));
	g_autofree char *text = read_own_file(spec, g_get_user_config_dir(), "go/env");
	g_autofree char *key = g_strconcat(name, "=", NULL);

	return value_in(text, key);
}

/* mise's other tables hold variables, and so secrets. */
static char *tools_table(const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	GString *kept = g_string_new(NULL);
	bool inside = false;

	for (char **line = lines; *line; line++) {
		if (*g_strchug(*line) == '[')
			inside = g_str_has_prefix(*line, "[tools]") || g_str_has_prefix(*line, "[tools.");
		if (inside && **line != '#')
			g_string_append_printf(kept, "%s\n", *line);
	}
	return g_string_free(kept, FALSE);
}

static void set_file(json_t *plan, const char *directory, const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	g_autofree char *tools = text && strstr(name, "mise") ? tools_table(text) : NULL;

	box_plan_set(plan, "texts", path, tools ? tools : text);
}

/* Managers look for a version in the directories above, and inside there is only / above the workspace. */
static void inherit_file(json_t *plan, const struct box_spec *spec, const char *name)
{
	g_autofree char *directory = g_strdup(spec->workspace ? spec->workspace : ""), *text = NULL;

	for (char *slash; !text && (slash = strrchr(directory, '/'));) {
		*slash = '\0';
		text = read_own_file(spec, *directory ? directory : "/", name);
	}
	set_file(plan, "/", name, text);
}

/* `rustup override` goes by the host's paths. The nearest one above the workspace becomes that of /. */
static void translate_rustup_settings(json_t *plan, const struct box_spec *spec, const char *root)
{
	g_autofree char *real = box_resolve_existing(root), *text = read_own_file(spec, real, "settings.toml");
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
	g_autoptr(GString) kept = g_string_new(NULL);
	const char *above = NULL;
	size_t longest = 0, overrides = 0;

	for (char **line = lines; *line; line++) {
		const char *end = g_str_has_prefix(*line, "\"/") ? strstr(*line, "\" = ") : NULL;
		g_autofree char *path = end ? g_strndup(*line + 1, end - *line - 1) : NULL;
		const char *rest = path && spec->workspace ? box_path_beneath(path, spec->workspace) : NULL;

		if (!path) {
			g_string_append_printf(kept, "%s\n", *line);
			overrides = g_str_equal(*line, "[overrides]") ? kept->len : overrides;
		} else if (rest) {
			g_string_append_printf(kept, "\"%s%s%s%s\n", spec->workspace_target, *rest ? "/" : "", rest,
					       end);
		} else if (spec->workspace && box_path_beneath(spec->workspace, path) && strlen(path) > longest) {
			longest = strlen(path);
			above = end;
		}
	}
	g_autofree char *inherited = above ? g_strconcat("\"/", above, "\n", NULL) : g_strdup("");

	if (text)
		set_file(plan, real, "settings.toml", g_string_insert(kept, (gssize)overrides, inherited)->str);
}

/* Adds the lines of a .tool-versions for the tools that have none yet. */
static void add_tool_versions(json_t *versions, const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

	for (char **line = lines; *line; line++) {
		(*line)[strcspn(*line, "#")] = '\0';
		g_auto(GStrv) words = g_strsplit_set(g_strstrip(*line), " \t", 2);

		if (words[0] && words[1] && !json_object_get(versions, words[0]))
			json_object_set_new(versions, words[0], json_string(g_strchug(words[1])));
	}
}

/* Each tool goes by the nearest file that names it. */
static json_t *read_tool_versions(const struct box_spec *spec, bool with_workspace)
{
	g_autofree char *directory = g_strdup(spec->workspace ? spec->workspace : "");
	g_autofree char *own = with_workspace && *directory ? box_read_setting_file(directory, ".tool-versions") : NULL;
	g_autofree char *global = read_own_file(spec, g_get_home_dir(), ".tool-versions");
	json_t *versions = json_object();

	add_tool_versions(versions, own);
	for (char *slash; (slash = strrchr(directory, '/'));) {
		*slash = '\0';
		g_autofree char *text = read_own_file(spec, *directory ? directory : "/", ".tool-versions");

		add_tool_versions(versions, text);
	}
	add_tool_versions(versions, global);
	return versions;
}

/* asdf passes over a file in /, so where the home cannot have one it is told by variables. */
static void pass_tool_versions(json_t *plan, const struct box_spec *spec, const char *home)
{
	bool by_variables = g_str_equal(home, "/") && root_of(plan, "ASDF_DATA_DIR");
	json_auto_t *versions = read_tool_versions(spec, by_variables);
	g_autoptr(GString) text = g_string_new(NULL);
	const char *tool;
	json_t *version;

	json_object_foreach (versions, tool, version) {
		g_autofree char *capitals = g_ascii_strup(tool, -1);
		g_autofree char *name =
			g_strconcat("ASDF_", g_strcanon(capitals, G_CSET_A_2_Z G_CSET_DIGITS, '_'), "_VERSION", NULL);

		g_string_append_printf(text, "%s %s\n", tool, json_string_value(version));
		if (by_variables && !root_of(plan, name))
			box_plan_set(plan, "env", name, json_string_value(version));
	}
	if (text->len == 0 || by_variables)
		return;
	set_file(plan, home, ".tool-versions", text->str);
	set_file(plan, "/", ".tool-versions", text->str);
}

static void copy_asdf_setting(json_t *plan, const struct box_spec *spec, const char *home)
{
	g_autofree char *text = read_own_file(spec, g_get_home_dir(), ".asdfrc");
	g_autofree char *value = value_in(text, "legacy_version_file");
	g_autofree char *line = value ? g_strconcat("legacy_version_file ", value, "\n", NULL) : NULL;

	set_file(plan, home, ".asdfrc", line);
}

void box_plan_versions(json_t *plan, const struct box_spec *spec, const char *home)
{
	g_autofree char *go = go_setting(spec, "GOTOOLCHAIN");

	pass_variables(plan);
	box_plan_set(plan, "env", "GOTOOLCHAIN", go);
	if (root_of(plan, "RUSTUP_HOME")) {
		translate_rustup_settings(plan, spec, root_of(plan, "RUSTUP_HOME"));
		inherit_file(plan, spec, "rust-toolchain");
		inherit_file(plan, spec, "rust-toolchain.toml");
	}
	if (root_of(plan, "PYENV_ROOT") || root_of(plan, "UV_PYTHON_INSTALL_DIR"))
		inherit_file(plan, spec, ".python-version");
	if (root_of(plan, "ASDF_DATA_DIR") || root_of(plan, "MISE_DATA_DIR")) {
		pass_tool_versions(plan, spec, home);
		copy_asdf_setting(plan, spec, home);
	}
	if (root_of(plan, "MISE_DATA_DIR")) {
		g_autofree char *config = read_own_file(spec, g_get_user_config_dir(), "mise/config.toml");

		inherit_file(plan, spec, "mise.toml");
		inherit_file(plan, spec, ".mise.toml");
		set_file(plan, home, ".config/mise/config.toml", config);
		/* The record of what the owner trusts goes by the host's paths, and here the sandbox is the guard. */
		box_plan_set(plan, "env", "MISE_TRUSTED_CONFIG_PATHS", "/");
	}
}

static bool show_cache(json_t *plan, const struct box_spec *spec, const char *root, const char *part,
		       const char *inside)
{
	g_autofree char *path = box_absolute_path(part, root), *target = g_build_filename(BOX_HOME, inside, NULL);

	return box_plan_show_at(plan, spec, path, target);
}

static void show_go_modules(json_t *plan, const struct box_spec *spec)
{
	g_autofree char *cache = go_setting(spec, "GOMODCACHE"), *path = go_setting(spec, "GOPATH");

	if (cache && *cache == '/')
		show_cache(plan, spec, "/", cache, "go/pkg/mod");
	else if (path && *path == '/')
		show_cache(plan, spec, strtok(path, ":"), "pkg/mod", "go/pkg/mod");
	else
		show_cache(plan, spec, g_get_home_dir(), "go/pkg/mod", "go/pkg/mod");
}

json_t *box_plan_dependencies(const struct box_spec *spec)
{
	json_t *plan = box_plan_new();
	g_autofree char *cargo = box_path_from_variable("CARGO_HOME");

	if (!cargo)
		cargo = g_build_filename(g_get_home_dir(), ".cargo", NULL);
	show_cache(plan, spec, cargo, "git", ".cargo/git");
	if (show_cache(plan, spec, cargo, "registry", ".cargo/registry"))
		box_plan_set(plan, "env", "CARGO_NET_OFFLINE", "true");
	show_go_modules(plan, spec);
	/* Maven ignores what came from a mirror that its settings, which are not shown, no longer name. */
	if (show_cache(plan, spec, g_get_home_dir(), ".m2/repository", ".m2/repository"))
		set_file(plan, BOX_HOME, ".mavenrc",
			 "MAVEN_OPTS=\"$MAVEN_OPTS -Daether.enhancedLocalRepository.trackingFilename=_untracked\"\n");
	return plan;
}
