#include "box-mcp/import/entry.h"

#include "box-mcp/import/docker-run.h"
#include "box-mcp/import/env-file.h"
#include "box-mcp/import/jsonc.h"
#include "box-mcp/servers/remote.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/setting.h"

enum {
	LONGEST_TIMEOUT_SEC = 3600 /* that Cline takes */
};

bool import_refuse(struct import *import, const char *what, const char *kind)
{
	return box_fail(import->error, BOX_BAD_CONFIG, "nothing was changed", "\"%s\" must be %s", what, kind);
}

static const char *variable(const struct import *import, const char *name)
{
	const char *given = box_json_string(json_object_get(import->model, "env"), name);

	return given ? given : g_getenv(name);
}

/* What ${name} stands for in VS Code, Cursor or Claude Code; or NULL. */
static const char *look_up(const struct import *import, const char *name)
{
	const char *fallback = strstr(name, ":-");

	if (g_str_has_prefix(name, "input:"))
		return box_json_string(json_object_get(import->model, "env"), name + strlen("input:"));
	if (g_str_has_prefix(name, "env:"))
		return variable(import, name + strlen("env:"));
	if (g_str_equal(name, "userHome"))
		return g_get_home_dir();
	if (g_str_equal(name, "workspaceFolder"))
		return import->project;
	if (g_str_equal(name, "pathSeparator") || g_str_equal(name, "/"))
		return "/";
	g_autofree char *plain = fallback ? g_strndup(name, fallback - name) : g_strdup(name);
	const char *value = variable(import, plain);

	return value || !fallback ? value : fallback + 2;
}

static bool refuse_placeholder(struct import *import, const char *name)
{
	if (g_str_has_prefix(name, "file:"))
		return box_fail(import->error, BOX_BAD_CONFIG, "give the variable that holds it with -e KEY=VALUE",
				"box does not read the file of the placeholder {%s}", name);
	const char *colon = strchr(name, ':');
	g_autofree char *hint = g_strdup_printf("give it with -e %s=VALUE, or choose other entries with --only",
						colon ? colon + 1 : name);

	return box_fail(import->error, BOX_BAD_CONFIG, hint, "the placeholder ${%s} has no value", name);
}

/* opencode writes {env:NAME} and {file:PATH}. Returns where the name starts, and sets *start to the placeholder's. */
static const char *find_placeholder(const struct import *import, const char *text, const char **start)
{
	if (import->literal)
		return NULL;
	for (const char *brace = text; (brace = strchr(brace, '{')); brace++) {
		bool has_dollar = brace > text && brace[-1] == '$';

		*start = brace - has_dollar;
		if (has_dollar ||
		    (import->opencode && (g_str_has_prefix(brace, "{env:") || g_str_has_prefix(brace, "{file:"))))
			return brace + 1;
	}
	return NULL;
}

static json_t *expand(struct import *import, const char *text)
{
	g_autoptr(GString) expanded = g_string_new(NULL);
	const char *start, *inside, *end;

	while ((inside = find_placeholder(import, text, &start)) && (end = strchr(start, '}'))) {
		g_autofree char *name = g_strndup(inside, end - inside);
		const char *value = look_up(import, name);

		if (!value) {
			refuse_placeholder(import, name);
			return NULL;
		}
		g_string_append(g_string_append_len(expanded, text, start - text), value);
		text = end + 1;
	}
	return box_json_text(g_string_append(expanded, text)->str);
}

/* People write ports and switches without quotes. */
static json_t *text_of(struct import *import, const json_t *value, const char *what)
{
	if (json_is_string(value))
		return expand(import, json_string_value(value));
	if (json_is_boolean(value))
		return json_string(json_is_true(value) ? "true" : "false");
	if (json_is_number(value) && ABS(json_number_value(value)) < 1e15)
		return json_sprintf("%.15g", json_number_value(value));
	import_refuse(import, what, "text");
	return NULL;
}

static bool append_words(struct import *import, const json_t *words, const char *what, json_t *command)
{
	for (size_t i = 0; i < json_array_size(words); i++)
		if (json_array_append_new(command, text_of(import, json_array_get(words, i), what)) < 0)
			return false;
	return true;
}

static bool read_command(struct import *import, json_t *entry, json_t *command)
{
	json_t *arguments = jsonc_member(entry, "args"), *given = jsonc_member(entry, "command");
	const char *written = json_string_value(json_is_array(given) ? json_array_get(given, 0) : given);
	g_auto(GStrv) words = NULL;

	if (!written || !*written)
		return import_refuse(import, "command", "the name of a program");
	if (arguments && !json_is_array(arguments))
		return import_refuse(import, "args", "a list");
	if (json_is_array(given))
		return append_words(import, given, "command", command) &&
		       append_words(import, arguments, "args", command);
	json_auto_t *program = expand(import, written);

	if (!program)
		return false;
	/* Cursor takes a whole command line here. */
	if (json_array_size(arguments) == 0 && strchr(written, ' ') &&
	    !g_file_test(json_string_value(program), G_FILE_TEST_EXISTS) &&
	    g_shell_parse_argv(json_string_value(program), NULL, &words, NULL)) {
		json_auto_t *split = box_json_from_strv(words);

		return json_array_extend(command, split) == 0;
	}
	json_array_append(command, program);
	return append_words(import, arguments, "args", command);
}

static bool read_env_file(struct import *import, json_t *entry, json_t *env)
{
	if (!jsonc_member(entry, "envFile"))
		return true;
	json_auto_t *given = text_of(import, jsonc_member(entry, "envFile"), "envFile");
	g_autofree char *path = given ? box_absolute_path(json_string_value(given), import->project) : NULL;

	return path && env_file_read(path, env, import->error) &&
	       json_object_update_existing(env, json_object_get(import->model, "env")) == 0;
}

/* Gemini CLI fills in $NAME, and the other clients pass it on as it is. */
static bool looks_like_variable(const char *text)
{
	return text && *text == '$' && text[1] && !text[1 + strspn(text + 1, G_CSET_A_2_Z G_CSET_DIGITS "_")];
}

static bool read_env(struct import *import, const char *name, json_t *entry, json_t *env)
{
	json_t *variables = jsonc_member(entry, "env"), *value;
	const char *key;

	if (variables && !json_is_object(variables))
		return import_refuse(import, "env", "an object");
	json_object_foreach (variables, key, value) {
		json_t *given = json_object_get(json_object_get(import->model, "env"), key);

		if (strchr(key, '='))
			return import_refuse(import, "env", "an object with no = in its names");
		if (!given && looks_like_variable(json_string_value(value)))
			box_warn(
				"%s: the value of %s starts with $ and is kept as it is; for a variable, write ${NAME}",
				name, key);
		if (!json_is_null(value) &&
		    json_object_set_new(env, key, given ? json_incref(given) : text_of(import, value, key)) < 0)
			return false;
	}
	return true;
}

static bool read_host_path(struct import *import, json_t *block, json_t *options)
{
	const char *path = json_string_value(jsonc_member(block, "host_path"));
	const char *mode =
		jsonc_member(block, "host_path_mode") ? json_string_value(jsonc_member(block, "host_path_mode")) : "ro";

	if (!mode || !g_strv_contains((const char *[]){ "ro", "rw", "none", NULL }, mode))
		return import_refuse(import, "host_path_mode", "ro, rw or none");
	if (jsonc_member(block, "host_path") && !path)
		return import_refuse(import, "host_path", "text");
	if (!path || !*path || g_str_equal(mode, "none"))
		return true;
	if (!json_object_get(options, "mount"))
		json_object_set_new(options, "mount", json_array());
	return json_array_append_new(json_object_get(options, "mount"), g_str_equal(mode, "rw")
										? json_sprintf("%s:%s:rw", path, path)
										: json_string(path)) == 0;
}

static bool means_on(const json_t *value)
{
	bool on = json_is_true(value);

	return on || (json_is_string(value) && box_text_to_bool(json_string_value(value), &on) && on);
}

/* LangBot's `box` block. */
static bool read_limits(struct import *import, const char *name, json_t *block, json_t *options)
{
	static const char *const elsewhere[] = { "host_path", "host_path_mode", "env", NULL };
	json_auto_t *flags = json_pack("{ss ss ss ss ss}", "network", "network", "memory_mb", "memory", "cpus", "cpus",
				       "pids_limit", "pids", "startup_timeout_sec", "start-timeout");
	const char *key;
	json_t *value;

	if (block && !json_is_object(block))
		return import_refuse(import, "box", "an object");
	json_object_foreach (block, key, value) {
		g_autofree char *lower = g_ascii_strdown(key, -1);
		const char *flag = box_json_string(flags, lower);

		if (json_is_null(value) || g_strcmp0(json_string_value(value), "") == 0 ||
		    g_strv_contains(elsewhere, lower))
			continue;
		/* LangBot's "on" is box's default, and not the host's own network. */
		if (g_str_equal(lower, "network") && means_on(value))
			continue;
		if (!flag)
			box_warn("%s: its box.%s is not used", name, key);
		else if (!json_object_get(options, flag) &&
			 json_object_set_new(options, flag, text_of(import, value, key)) < 0)
			return false;
	}
	return read_host_path(import, block, options);
}

/* Cline and Roo Code count seconds, and opencode and Gemini CLI milliseconds. */
static bool read_timeout(struct import *import, json_t *entry, json_t *options)
{
	if (!jsonc_member(entry, "timeout") || json_object_get(options, "timeout"))
		return true;
	json_auto_t *text = text_of(import, jsonc_member(entry, "timeout"), "timeout");
	double number;

	if (!text)
		return false;
	if (!box_text_to_number(json_string_value(text), &number) || number < 0)
		return import_refuse(import, "timeout", "a number of seconds");
	double seconds = import->opencode || number > LONGEST_TIMEOUT_SEC ? number / 1000 : number;

	return json_object_set_new(options, "timeout", json_sprintf("%.15g", seconds)) == 0;
}

static bool is_mounted(const char *path, const json_t *options)
{
	const json_t *mounts = json_object_get(options, "mount");

	for (size_t i = 0; i < json_array_size(mounts); i++) {
		const char *mount = json_string_value(json_array_get(mounts, i));
		g_autofree char *source = g_strndup(mount, strcspn(mount, ":"));

		if (box_path_beneath(path, source))
			return true;
	}
	return g_strcmp0(box_json_string(options, "workspace"), path) == 0;
}

static bool read_directory(struct import *import, const char *name, json_t *entry, json_t *server)
{
	json_auto_t *given =
		jsonc_member(entry, "cwd") ? text_of(import, jsonc_member(entry, "cwd"), "cwd") : json_string(".");
	g_autofree char *path = given ? box_absolute_path(json_string_value(given), import->project) : NULL;

	if (path && jsonc_member(entry, "cwd") && !is_mounted(path, json_object_get(server, "options")))
		box_warn("%s will not start in its cwd, %s, which it cannot see; share that with --mount", name, path);
	return path && json_object_set_new(server, "directory", box_json_text(path)) == 0;
}

json_t *import_entry(struct import *import, const char *name, json_t *entry)
{
	json_auto_t *server = json_deep_copy(import->model);
	json_t *env = json_object_get(server, "env"), *options = json_object_get(server, "options");
	json_t *block = jsonc_member(entry, "box");

	json_object_clear(env);
	return read_command(import, entry, json_object_get(server, "command")) && read_env_file(import, entry, env) &&
			       read_env(import, name, block, env) && read_env(import, name, entry, env) &&
			       read_limits(import, name, block, options) && read_timeout(import, entry, options) &&
			       read_directory(import, name, entry, server) &&
			       docker_run_translate(server, import->model, import->error)
		       ? json_incref(server)
		       : NULL;
}

static bool read_headers(struct import *import, json_t *headers, json_t *server)
{
	const char *name;
	json_t *value;

	if (headers && !json_is_object(headers))
		return import_refuse(import, "headers", "an object");
	json_object_foreach (headers, name, value) {
		json_auto_t *text = text_of(import, value, "a header's value");

		if (!text || !remote_add_header(server, name, json_string_value(text), import->error))
			return false;
	}
	return true;
}

/* Flags such as --mount are meant for the file's other entries. LangBot's timeout is only that of a connection. */
json_t *import_remote_entry(struct import *import, const char *name, json_t *entry)
{
	json_auto_t *server = json_deep_copy(import->model), *url = text_of(import, jsonc_member(entry, "url"), "url");
	g_autofree char *dropped = NULL;

	if (json_object_size(jsonc_member(entry, "env")) > 0 || jsonc_member(entry, "envFile"))
		box_warn("%s is a remote server, so its variables are not used", name);
	return url && remote_set_url(server, json_string_value(url), &dropped, import->error) &&
			       read_headers(import, jsonc_member(entry, "headers"), server) &&
			       (import->literal || read_timeout(import, entry, json_object_get(server, "options")))
		       ? json_incref(server)
		       : NULL;
}
