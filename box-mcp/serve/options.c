#include "box-mcp/serve/options.h"

#include "box-mcp/serve/names.h"
#include "box-mcp/servers/registry.h"
#include "common/skills/store.h"
#include "common/tools/filter.h"

struct serve_flags serve_flags;

const GOptionEntry serve_options[] = {
	BOX_VALUE("http", 0, &serve_flags.http, "[HOST:]PORT", "serve Streamable HTTP, on 127.0.0.1 by default"),
	BOX_VALUE("token-file", 0, &serve_flags.token_file, "FILE", "read the bearer token from here ($BOX_MCP_TOKEN)"),
	BOX_FLAG("insecure-no-token", 0, &serve_flags.no_token, "let in every program of this machine; loopback only"),
	BOX_VALUES("servers", 0, &serve_flags.servers, "A,B", "act as if no servers had been added but these"),
	BOX_TOOLS_OPTION(&serve_flags.tools),
	G_OPTION_ENTRY_NULL,
};

static char *tenant, **bound_skills, **bound_servers;

static void repeat_value(GStrvBuilder *words, const char *flag, const char *value)
{
	if (value)
		g_strv_builder_add_many(words, flag, value, NULL);
}

/* Values go as they were typed, so one that -e KEY takes from the environment stays out of the arguments. */
static void repeat_flag(GStrvBuilder *words, const GOptionEntry *row, void *place)
{
	g_autofree char *flag = g_strconcat("--", row->long_name, NULL);

	if (row->arg == G_OPTION_ARG_FILENAME)
		repeat_value(words, flag, *(char **)place);
	else if (row->arg == G_OPTION_ARG_FILENAME_ARRAY)
		for (char **value = *(char ***)place; value && *value; value++)
			repeat_value(words, flag, *value);
	else if (row->arg != G_OPTION_ARG_NONE)
		g_error("%s cannot be passed on", flag);
	else if (*(gboolean *)place)
		g_strv_builder_add(words, flag);
}

void serve_repeat_flags(const struct box_flags *flags, GStrvBuilder *words, const struct box_command *command)
{
	repeat_value(words, "--config", flags->config);
	repeat_value(words, "--tenant", flags->tenant);
	for (size_t i = 0; i < G_N_ELEMENTS(command->options) && command->options[i]; i++)
		for (const GOptionEntry *row = command->options[i]; row->long_name; row++)
			repeat_flag(words, row, box_option_place(row, flags));
}

const char *serve_tenant(void)
{
	return tenant;
}

char *const *serve_bound_skills(void)
{
	return bound_skills;
}

json_t *serve_registry(GError **error)
{
	json_auto_t *all = registry_view(serve_flags.shared->tenant, error);

	if (!all || !bound_servers)
		return g_steal_pointer(&all);
	json_t *bound = json_object();

	for (char **name = bound_servers; *name; name++)
		json_object_set(bound, *name, json_object_get(all, *name));
	return bound;
}

/* Not an error, since they may yet be installed. */
static void warn_of_unknown_names(void)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GPtrArray) skills = bound_skills ? box_store_list_bound(tenant, bound_skills, NULL, &error) : NULL;
	json_auto_t *servers =
		bound_servers || serve_flags.tools ? registry_load(serve_flags.shared->tenant, NULL) : NULL;
	g_auto(GStrv) tools = box_store_split_names(serve_flags.tools);

	if (!skills && error)
		box_warn("--only: %s", error->message);
	for (char **name = bound_servers; servers && name && *name; name++)
		if (!json_object_get(servers, *name))
			box_warn("--servers: no server named \"%s\" has been added", *name);
	for (char **name = tools; servers && name && *name; name++)
		if (strstr(*name, BOX_TOOL_SEPARATOR) && !names_find_server(servers, *name))
			box_warn("--tools: %s is of no server that has been added", *name);
}

void serve_set_scope(const char *chosen_tenant)
{
	tenant = g_strdup(chosen_tenant);
	bound_skills = box_bound_skills(serve_flags.shared->only);
	bound_servers = box_store_split_names(serve_flags.servers);
	warn_of_unknown_names();
}
