#include "box-skill/environment/needs.h"

#include "common/base/file.h"
#include "common/base/json.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

enum {
	MAX_FILES = 10000,
	MAX_HEAD = 64 << 10, /* of a script, where its imports are */
};

struct needs {
	json_t *found; /* {KIND: {NAME: null}} */
	GPtrArray *python_scripts;
	GRegex *node_import;
};

static void add(struct needs *needs, const char *kind, const char *name)
{
	if (name && *name && !strchr(name, '\n'))
		json_object_set_new(json_object_get(needs->found, kind), name, json_null());
}

/* A list of names or of {name}, or else names in one text. */
static char **declared_names(const json_t *value)
{
	if (json_is_string(value))
		return g_strsplit_set(json_string_value(value), ", ", -1);
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();
	json_t *item;
	size_t i;

	json_array_foreach (value, i, item) {
		const char *name = json_is_string(item) ? json_string_value(item) : box_json_string(item, "name");

		if (name)
			g_strv_builder_add(names, name);
	}
	return g_strv_builder_end(names);
}

static void add_declared(struct needs *needs, const char *kind, const json_t *value)
{
	g_auto(GStrv) names = declared_names(value);

	for (char **name = names; *name; name++)
		add(needs, kind, *name);
}

static void add_requires(struct needs *needs, const json_t *holder)
{
	const json_t *requires = json_object_get(holder, "requires");
	g_auto(GStrv) choices = declared_names(json_object_get(requires, "anyBins"));
	g_autofree char *any = g_strjoinv("|", choices);

	add_declared(needs, "program", json_object_get(requires, "bins"));
	add(needs, "program", any);
	add_declared(needs, "variable", json_object_get(requires, "env"));
}

/* The specification has no key for these, so each agent keeps them under its own name in the metadata. */
static void read_front_matter(struct needs *needs, const json_t *front_matter)
{
	json_t *metadata = json_object_get(front_matter, "metadata"), *section;
	const json_t *prerequisites = json_object_get(front_matter, "prerequisites");
	const char *agent;

	add_requires(needs, front_matter);
	add_requires(needs, metadata);
	json_object_foreach (metadata, agent, section)
		add_requires(needs, section);
	add_declared(needs, "program", json_object_get(prerequisites, "commands"));
	add_declared(needs, "variable", json_object_get(prerequisites, "env_vars"));
	add_declared(needs, "variable", json_object_get(front_matter, "required_environment_variables"));
}

static char *read_head(int package, const char *path)
{
	BOX_AUTO_FD int file =
		box_openat2(package, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	g_autofree char *bytes = g_malloc(MAX_HEAD);
	ssize_t length = file < 0 ? -1 : pread(file, bytes, MAX_HEAD, 0);

	return length < 0 ? NULL : g_utf8_make_valid(bytes, length);
}

static char *interpreter_on_first_line(const char *text)
{
	if (!g_str_has_prefix(text, "#!"))
		return NULL;
	g_autofree char *line = g_strndup(text + 2, strcspn(text + 2, "\r\n"));
	g_auto(GStrv) words = g_strsplit_set(line, " \t", -1);

	for (char **word = words; *word; word++)
		if (**word && **word != '-' && !strchr(*word, '=') && !g_str_has_suffix(*word, "/env"))
			return g_strdup(*word);
	return NULL;
}

static const char *interpreter_by_suffix(const char *path)
{
	static const char *const suffixes[][2] = { { ".py", "python3" }, { ".js", "node" }, { ".mjs", "node" },
						   { ".cjs", "node" },   { ".rb", "ruby" }, { ".pl", "perl" },
						   { ".bash", "bash" } };

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
		if (g_str_has_suffix(path, suffixes[i][0]))
			return suffixes[i][1];
	return NULL;
}

/* Only statements that start a line, as what is indented may be optional. The group is a package's name, if it is one.
 */
static const char node_import[] =
	"(?: (?: ^ | (?: ^(?:const|let|var)\\b | \\G\\), ) \\s* (?: [\\w$]+ | \\{[^;{}]{0,500}\\} ) \\s*=\\s* )"
	"    (?:await\\s+)? (?:require|import) \\(\\s*"
	"  | ^(?:import|export)\\b (?: [^;'\"=(]{0,500}? \\bfrom )? \\s* )"
	"['\"] (?: ((?:@[\\w.-]+/)?\\w[\\w.-]*) (?:/[^'\"\\n]*)? | [^'\"\\n]* ) ['\"]";

/* Node looks in each directory from the script's own upwards. */
static bool ships_node_package(int package, const char *script, const char *name)
{
	g_autofree char *directory = g_path_get_dirname(script);
	g_autofree char *path = g_build_filename(directory, "node_modules", name, NULL);

	return faccessat(package, path, F_OK, 0) == 0 ||
	       (!g_str_equal(directory, ".") && ships_node_package(package, directory, name));
}

static void add_node_imports(struct needs *needs, int package, const char *script, const char *text)
{
	g_autoptr(GMatchInfo) match = NULL;

	if (!needs->node_import)
		needs->node_import = g_regex_new(node_import, G_REGEX_MULTILINE | G_REGEX_EXTENDED, 0, NULL);
	if (g_str_has_prefix(text, "\ufeff"))
		text += strlen("\ufeff");
	for (g_regex_match(needs->node_import, text, 0, &match); g_match_info_matches(match);
	     g_match_info_next(match, NULL)) {
		g_autofree char *name = g_match_info_fetch(match, 1);

		if (name && !ships_node_package(package, script, name))
			add(needs, "node_module", name);
	}
}

static void read_script(struct needs *needs, int package, const char *path)
{
	g_autofree char *text = read_head(package, path);
	g_autofree char *named = text ? interpreter_on_first_line(text) : NULL;
	const char *interpreter = named ? named : interpreter_by_suffix(path);

	/* box itself needs /bin/sh. */
	if (!text || !interpreter || g_str_equal(interpreter, "/bin/sh"))
		return;
	add(needs, "program", interpreter);
	if (g_str_has_suffix(path, ".py") || strstr(interpreter, "python"))
		g_ptr_array_add(needs->python_scripts, g_strdup(path));
	else if (g_str_has_suffix(interpreter, "node"))
		add_node_imports(needs, package, path, text);
}

/* What these hold is not run for the skill to do its job. */
static bool is_set_aside(const char *path)
{
	static const char *const folders[] = { "tests",      "test",         "examples", "assets", "templates",
					       "references", "node_modules", ".venv",    NULL };
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);

	for (char **part = parts; part[1]; part++)
		if (g_strv_contains(folders, *part))
			return true;
	return false;
}

static void read_scripts(struct needs *needs, const struct box_skill *skill)
{
	BOX_AUTO_FD int package = open(skill->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	bool cut;
	g_autoptr(GPtrArray) files = box_skill_list_files(skill, MAX_FILES, &cut);

	for (guint i = 0; i < files->len; i++)
		if (!is_set_aside(files->pdata[i]))
			read_script(needs, package, files->pdata[i]);
	if (cut)
		box_warn("%s has over %d files, and only the first are checked", skill->name, MAX_FILES);
}

GPtrArray *needs_list(const struct box_skill *skill)
{
	json_auto_t *found = json_pack("{s{} s{} s{}}", "program", "variable", "node_module");
	struct needs needs = { found, g_ptr_array_new_with_free_func(g_free), NULL };
	GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
	const char *kind, *name;
	json_t *names, *unused;

	read_front_matter(&needs, skill->front_matter);
	read_scripts(&needs, skill);
	json_object_foreach (found, kind, names)
		json_object_foreach (names, name, unused) {
			g_ptr_array_add(words, g_strdup(kind));
			g_ptr_array_add(words, g_strdup(name));
		}
	if (needs.python_scripts->len > 0)
		g_ptr_array_add(words, g_strdup("python"));
	g_ptr_array_extend_and_steal(words, needs.python_scripts);
	g_clear_pointer(&needs.node_import, g_regex_unref);
	return words;
}
