/* box tools */
#include "box-fs/commands.h"
#include "common/base/json.h"
#include "common/options/spec-flags.h"
#include "common/tools/describe.h"
#include "common/tools/tool.h"

#define FORMATS "mcp, openai, openai-responses, anthropic or gemini"

static char *format_name;

static const GOptionEntry tools_options[] = {
	BOX_VALUE("format", 0, &format_name, "NAME", FORMATS "; by default mcp"),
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

/* That API is strict unless told otherwise, and then wants every parameter to be required. */
static json_t *for_responses(json_t *tool)
{
	json_t *function = json_pack("{ss sb}", "type", "function", "strict", false);

	json_object_update_new(function, as_function(tool, "parameters"));
	return function;
}

static json_t *for_anthropic(json_t *tool)
{
	return as_function(tool, "input_schema");
}

/*
 * Gemini's Schema has its types in capitals, and no additionalProperties. So it has no way to say "env", and a model
 * sets its variables in the command.
 */
static void reduce_for_gemini(json_t *schema)
{
	g_autofree char *type = g_ascii_strup(box_json_string(schema, "type"), -1);
	json_t *properties = json_object_get(schema, "properties"), *property;
	const char *name;
	void *next;

	json_object_set_new(schema, "type", json_string(type));
	json_object_del(schema, "additionalProperties");
	json_object_foreach_safe (properties, next, name, property) {
		if (json_object_get(property, "additionalProperties"))
			json_object_del(properties, name);
		else
			reduce_for_gemini(property);
	}
}

static json_t *for_gemini(json_t *tool)
{
	reduce_for_gemini(json_object_get(tool, "inputSchema"));
	return as_function(tool, "parameters");
}

static const struct format {
	const char *name;
	json_t *(*convert)(json_t *tool);
	size_t room;       /* for a description */
	const char *group; /* the key under which the provider takes all functions as one tool */
} formats[] = {
	{ "mcp", for_mcp, BOX_DESCRIPTION_ROOM, NULL },
	{ "openai", for_openai, 1024, NULL }, /* Azure's servers refuse a request with a longer one */
	{ "openai-responses", for_responses, BOX_DESCRIPTION_ROOM, NULL },
	{ "anthropic", for_anthropic, BOX_DESCRIPTION_ROOM, NULL },
	{ "gemini", for_gemini, BOX_DESCRIPTION_ROOM, "functionDeclarations" },
};

/* With a session's name, a default workspace that cannot be made is left for a call to report. */
static struct box_spec *find_spec(const struct box_flags *flags, GError **error)
{
	struct box_flags named = *flags;

	named.session = "tools";
	return flags->session ? box_tool_spec_for(flags, BOX_TOOL_LOOKS, error) : box_spec_from_flags(&named, error);
}

static void print_tools(const struct format *format, const struct box_flags *flags, GError **error)
{
	g_auto(GStrv) named = NULL;
	g_autoptr(BoxSpec) spec = box_tool_filter_names(&named, error) ? find_spec(flags, error) : NULL;
	json_auto_t *schemas = spec ? box_tool_describe(flags, spec, named, format->room, error) : NULL;

	if (!schemas)
		return;
	json_t *tools = json_array(), *tool;
	size_t i;

	json_array_foreach (schemas, i, tool)
		json_array_append_new(tools, format->convert(tool));
	if (format->group && json_array_size(tools))
		tools = json_pack("[{so}]", format->group, tools);
	box_json_print_new(flags->json ? json_pack("{sb so}", "ok", true, "tools", tools) : tools);
}

static int run_tools(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (!format_name || g_ascii_strcasecmp(format_name, formats[i].name) == 0) {
			print_tools(&formats[i], flags, error);
			return 0;
		}
	}
	return box_fail(error, BOX_USAGE, NULL, "--format must be " FORMATS ", not \"%s\"", format_name);
}

const struct box_command tools_command = {
	.name = "tools",
	.summary = "Print the JSON schemas of an agent's tools",
	.options = { tools_options, BOX_TOOL_OPTIONS },
	.run = run_tools,
};
