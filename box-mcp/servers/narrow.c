#include "box-mcp/servers/narrow.h"

#include "common/base/json.h"
#include "common/skills/store.h"

/* NULL if the server was added without the option. */
static char **named_tools(const json_t *server)
{
	const json_t *option = json_object_get(json_object_get(server, "options"), "tools");
	g_auto(GStrv) values = option ? box_json_to_strv(option) : NULL;

	return box_store_split_names(values);
}

static bool is_among(char **named, const char *tool)
{
	return tool && g_strv_contains((const char *const *)named, tool);
}

bool narrow_check_call(const char *name, const json_t *server, const char *tool, GError **error)
{
	g_auto(GStrv) named = named_tools(server);

	return !named || is_among(named, tool) ||
	       box_fail(error, BOX_NOT_FOUND, "`box mcp add --force` changes that",
			"the MCP server \"%s\" was added with --tools, which does not name \"%.200s\"", name,
			tool ?: "");
}

void narrow_list(const char *name, const json_t *server, json_t *tools)
{
	g_auto(GStrv) named = named_tools(server);

	if (!named)
		return;
	json_auto_t *all = json_copy(tools), *found = json_array();
	json_t *tool;
	size_t i;

	json_array_clear(tools);
	json_array_foreach (all, i, tool) {
		if (is_among(named, box_json_string(tool, "name"))) {
			json_array_append(tools, tool);
			json_array_append(found, json_object_get(tool, "name"));
		}
	}
	for (char **each = named; *each; each++)
		if (!box_json_contains(found, *each))
			box_warn("--tools: the MCP server \"%s\" has no tool \"%s\"", name, *each);
}
