/* box tools */
#include "box-fs/commands.h"
#include "common/base/json.h"
#include "common/tools/tool.h"

static char *format_name;

static const GOptionEntry tools_options[] = {
	BOX_VALUE("format", 0, &format_name, "NAME", "mcp (the default), openai or anthropic"),
	G_OPTION_ENTRY_NULL,
};

static json_t *as_function(json_t *tool, const char *schema_key)
{
	return json_pack("{sO sO sO}", "name", json_object_get(tool, "name"), "description",
			 json_object_get(tool, "description"), schema_key, json_object_get(tool, "inputSchema"));
}

static json_t *for_mcp(json_t *tool)
{
	return json_incref(tool);
}

/* The form of the Chat Completions API, which other vendors' servers take too. */
static json_t *for_openai(json_t *tool)
{
	return json_pack("{ss so}", "type", "function", "function", as_function(tool, "parameters"));
}

static json_t *for_anthropic(json_t *tool)
{
	return as_function(tool, "input_schema");
}

static const struct format {
	const char *name;
	json_t *(*convert)(json_t *tool);
} formats[] = { { "mcp", for_mcp }, { "openai", for_openai }, { "anthropic", for_anthropic } };

static void print_tools(const struct format *format, bool as_json, GError **error)
{
	json_auto_t *schemas = box_tool_schemas();

	if (!box_tool_filter_schemas(schemas, error))
		return;
	json_t *tools = json_array(), *tool;
	size_t i;

	json_array_foreach (schemas, i, tool)
		json_array_append_new(tools, format->convert(tool));
	box_json_print_new(as_json ? json_pack("{sb so}", "ok", true, "tools", tools) : tools);
}

static int run_tools(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (!format_name || g_ascii_strcasecmp(format_name, formats[i].name) == 0) {
			print_tools(&formats[i], flags->json, error);
			return 0;
		}
	}
	return box_fail(error, BOX_USAGE, NULL, "--format must be mcp, openai or anthropic, not \"%s\"", format_name);
}

const struct box_command tools_command = {
	.name = "tools",
	.summary = "Print the JSON schemas of an agent's tools",
	.options = { tools_options, box_tool_filter_options },
	.run = run_tools,
};
