#include "box-mcp/wrap/hand-written.h"

#include "box-mcp/import/jsonc.h"
#include "box-mcp/import/keys.h"
#include "box-mcp/import/lists.h"
#include "box-mcp/wrap/words.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/setting.h"

#include <fcntl.h>
#include <unistd.h>

enum {
	MAX_ENVIRONMENT_BYTES = 4 << 20,
	MAX_NAMED = 12,
};

struct search {
	json_t *words;     /* this process's */
	json_t *variables; /* of the entries that have the same, or NULL */
};

static bool is_same_run(const json_t *one, const json_t *other)
{
	size_t i = words_after_run(one), k = words_after_run(other);

	if (i == 0 || json_array_size(one) - i != json_array_size(other) - k)
		return false;
	/* Only the client knows what a placeholder stands for. */
	for (; i < json_array_size(one); i++, k++)
		if (!g_str_equal(words_at(one, i), words_at(other, k)) && !strstr(words_at(one, i), "${"))
			return false;
	return true;
}

static bool take_entry(struct import *import, const char *name G_GNUC_UNUSED, json_t *written)
{
	struct search *search = import->user;
	json_auto_t *form = import_keys_read(written, NULL);
	json_auto_t *words = words_of_entry(form);
	const char *key;
	json_t *value;

	if (!is_same_run(words, search->words))
		return true;
	if (!search->variables)
		search->variables = json_object();
	/*
	 * Anyone may have written a project's config, so a name alone earns nothing. One who has written down the very
	 * value learns nothing by getting it.
	 */
	json_object_foreach (json_object_get(form, "env"), key, value)
		if (!json_is_true(json_object_get(search->variables, key)))
			json_object_set_new(search->variables, key,
					    json_boolean(json_is_string(value) &&
							 g_strcmp0(json_string_value(value), g_getenv(key)) == 0));
	return true;
}

static void search_configs(struct search *search)
{
	static const char *const places[] = {
		".mcp.json",
		".cursor/mcp.json",
		".vscode/mcp.json",
		".gemini/settings.json",
		"opencode.json",
		"~/.claude.json",
		"~/.cursor/mcp.json",
		"~/.gemini/settings.json",
		"~/.codeium/windsurf/mcp_config.json",
		"~/.config/Claude/claude_desktop_config.json",
		"~/.config/Code/User/mcp.json",
		"~/.config/opencode/opencode.json",
		"~/.config/zed/settings.json",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		g_autofree char *path = *places[i] == '~' ? g_build_filename(g_get_home_dir(), places[i] + 1, NULL)
							  : g_strdup(places[i]);
		/* A client may keep megabytes of history in the same file. */
		json_auto_t *root =
			g_file_test(path, G_FILE_TEST_IS_REGULAR) ? jsonc_load_if_it_has(path, "run") : NULL;
		struct import import = { .take = take_entry, .user = search };

		if (root)
			import_lists_read(&import, root, path);
	}
}

/* A shell's own, and those that box reads or passes on by itself. */
static bool is_accounted_for(const char *name)
{
	return g_regex_match_simple("^(_|(OLD)?PWD|SHLVL|PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|LANG|(LC|XDG|BOX|SSL_"
				    "CERT)_.*|.*_(PROXY|proxy|CA_CERTS|CA_BUNDLE|CAINFO)|PIP_CERT)$",
				    name, 0, 0);
}

/* What the parent did not start with may be the entry's, or a key from a shell's profile. So it is only named. */
static json_t *added_by_parent(void)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/environ", getppid());
	g_autoptr(GString) inherited = box_read_at(AT_FDCWD, path, MAX_ENVIRONMENT_BYTES);
	json_t *added = json_object();

	if (inherited)
		g_string_prepend_c(inherited, '\0');
	for (char **variable = environ; *variable; variable++) {
		g_autofree char *name = g_strndup(*variable, strcspn(*variable, "="));
		g_autoptr(GString) whole = g_string_prepend_c(g_string_new(*variable), '\0');

		if (!is_accounted_for(name) &&
		    !(inherited && memmem(inherited->str, inherited->len, whole->str, whole->len + 1)))
			json_object_set_new(added, name, json_false());
	}
	return added;
}

char *hand_written_take_variables(json_t *server, char **argv)
{
	json_auto_t *words = box_json_from_strv(argv);
	json_auto_t *dropped = json_array();
	struct search search = { words, NULL };
	const char *name;
	json_t *proven;

	json_array_set_new(words, 0, json_string("box-mcp"));
	search_configs(&search);
	json_auto_t *variables = search.variables ? search.variables : added_by_parent();

	json_object_foreach (variables, name, proven) {
		if (!g_getenv(name) || words_pass_variable(words, name))
			continue;
		if (json_is_true(proven))
			json_object_set_new(json_object_get(server, "env"), name, json_string(g_getenv(name)));
		else if (json_array_size(dropped) <= MAX_NAMED)
			json_array_append_new(dropped,
					      json_string(json_array_size(dropped) < MAX_NAMED ? name : "others"));
	}
	g_autofree char *names = box_json_join(dropped, ", ");

	return *names ? g_strdup_printf("the server does not get %s; add -e NAME for each that it needs, or let `box "
					"mcp wrap CONFIG` do that",
					names)
		      : NULL;
}
