#include "box-mcp/import/lists.h"

#include "box-mcp/import/jsonc.h"
#include "common/settings/setting.h"

enum {
	MAX_SERVERS = 1000
};

static bool read_entry(struct import *import, const char *name, json_t *entry)
{
	if (!name)
		return import_refuse(import, "name", "text, in each record");
	json_object_set_new(import->met, name, json_true());
	if (json_object_size(import->met) > MAX_SERVERS)
		return box_fail(import->error, BOX_TOO_LARGE, NULL, "it has more than %d servers", MAX_SERVERS);
	if ((import->only && !g_strv_contains((const char *const *)import->only, name)) ||
	    import->take(import, name, entry))
		return true;
	g_prefix_error(import->error, "the server \"%s\": ", name);
	return false;
}

/* Entries by name, or LangBot's list of records. */
static bool read_list(struct import *import, json_t *list, const char *what)
{
	const char *name;
	json_t *entry;
	size_t i;

	if (list && !json_is_object(list) && !json_is_array(list))
		return import_refuse(import, what, "an object");
	import->found_list |= list != NULL;
	json_object_foreach (list, name, entry)
		if (!read_entry(import, name, entry))
			return false;
	json_array_foreach (list, i, entry)
		if (!read_entry(import, json_string_value(jsonc_member(entry, "name")), entry))
			return false;
	return true;
}

/* opencode has its entries right under "mcp", where other clients have settings. */
static bool read_opencode_list(struct import *import, json_t *root)
{
	json_auto_t *list = json_object();
	const char *name;
	json_t *entry;

	json_object_foreach (jsonc_member(root, "mcp"), name, entry)
		if (json_is_string(jsonc_member(entry, "type")) || json_is_string(jsonc_member(entry, "command")) ||
		    json_is_array(jsonc_member(entry, "command")))
			json_object_set(list, name, entry);
	return json_object_size(list) == 0 || read_list(import, list, "mcp");
}

static bool read_lists(struct import *import, json_t *root)
{
	static const char *const keys[] = { "mcpServers", "servers", "mcp.servers", "mcp_servers", "context_servers" };
	/* VS Code's settings, and the replies of LangBot's API. */
	json_t *holders[] = { root, jsonc_member(root, "mcp"), jsonc_member(root, "data") }, *project;
	const char *folder;

	if (json_is_array(root) || jsonc_member(root, "extra_args")) {
		json_auto_t *records = json_is_array(root) ? json_incref(root) : json_pack("[O]", root);

		return read_list(import, records, "the file");
	}
	import->allowed = jsonc_member(jsonc_member(root, "mcp"), "allowed");
	import->excluded = jsonc_member(jsonc_member(root, "mcp"), "excluded");
	if (!read_opencode_list(import, root))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(holders); i++)
		for (size_t k = 0; k < G_N_ELEMENTS(keys); k++)
			if (!read_list(import, jsonc_member(holders[i], keys[k]), keys[k]))
				return false;
	/* Claude Code's servers for single projects. */
	json_object_foreach (jsonc_member(root, "projects"), folder, project) {
		import->project = *folder == '/' ? folder : NULL;
		import->excluded = jsonc_member(project, "disabledMcpServers");
		if (!read_list(import, jsonc_member(project, "mcpServers"), "mcpServers"))
			return false;
	}
	return import->found_list || box_fail(import->error, BOX_BAD_CONFIG, "give a client's MCP config",
					      "it has neither \"mcpServers\" nor \"servers\"");
}

static bool check_all_met(const struct import *import)
{
	for (char **name = import->only; name && *name; name++)
		if (!json_object_get(import->met, *name))
			return box_fail(import->error, BOX_NOT_FOUND, NULL, "it has no server \"%s\" (--only)", *name);
	return true;
}

static char *project_of(const char *path)
{
	g_autofree char *absolute = box_absolute_path(path, NULL), *folder = g_path_get_dirname(absolute);

	if (g_str_has_suffix(folder, "/.vscode") || g_str_has_suffix(folder, "/.cursor"))
		return g_path_get_dirname(folder);
	return g_str_has_suffix(absolute, "/.mcp.json") ? g_steal_pointer(&folder) : NULL;
}

bool import_lists_read(struct import *import, json_t *root, const char *path)
{
	json_auto_t *met = json_object();
	g_autofree char *project = project_of(path);

	import->met = met;
	import->project = project;
	bool done = read_lists(import, root) && check_all_met(import);

	import->met = NULL;
	import->project = NULL;
	if (!done)
		g_prefix_error(import->error, "%s: ", path);
	return done;
}
