/* box mcp add, import, list and remove */
#include "box-mcp/cli/commands.h"
#include "box-mcp/client/hosted.h"
#include "box-mcp/import/import.h"
#include "box-mcp/servers/caches.h"
#include "box-mcp/servers/instructions.h"
#include "box-mcp/servers/mask.h"
#include "box-mcp/servers/registry.h"
#include "box-mcp/servers/remote.h"
#include "box-mcp/servers/server.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/skills/store.h"

#include <stdio.h>

static gboolean force;
static char **only, *url, **headers;

static const GOptionEntry force_options[] = {
	BOX_FLAG("force", 0, &force, "replace and stop a server of the same name, but keep its home"),
	G_OPTION_ENTRY_NULL,
};

static const GOptionEntry remote_options[] = {
	BOX_VALUE("url", 0, &url, "URL", "a remote server, over Streamable HTTP, in place of a command"),
	BOX_VALUES("header", 0, &headers, "HEADER", "send it 'NAME: VALUE'; box fills in a ${VARIABLE}"),
	G_OPTION_ENTRY_NULL,
};

static const GOptionEntry import_options[] = {
	BOX_VALUES("only", 0, &only, "A,B", "import only these entries"),
	G_OPTION_ENTRY_NULL,
};

struct addition {
	json_t *servers;
	json_t *added, *replaced, *unchanged; /* names */
};

static bool merge(json_t *registry, void *user, GError **error)
{
	struct addition *addition = user;
	const char *name;
	json_t *server;

	json_object_foreach (addition->servers, name, server) {
		const json_t *old = json_object_get(registry, name);
		bool same = old && !force && server_same(old, server);

		if (old && !same && !force)
			return box_fail(error, BOX_SERVER_EXISTS, "add --force to replace it",
					"there is already a different MCP server named %s", name);
		json_array_append_new(same  ? addition->unchanged
				      : old ? addition->replaced
					    : addition->added,
				      json_string(name));
		if (!same)
			json_object_set(registry, name, server);
	}
	return true;
}

/* The cache goes too, or the next server of that name would run the packages that this one left in it. */
static bool retire(const struct box_flags *flags, const json_t *names, GError **error)
{
	json_t *name;
	size_t i;

	json_array_foreach (names, i, name) {
		if (!hosted_stop(flags, json_string_value(name), error) ||
		    !instructions_save(json_string_value(name), flags->tenant, NULL, error) ||
		    !caches_forget(json_string_value(name), flags->tenant, error))
			return false;
		hosted_remove_log(json_string_value(name), flags->tenant);
	}
	return true;
}

static bool forget_homes(char *const *names, const char *tenant_flag, GError **error)
{
	for (; *names; names++)
		if (!server_forget_home(*names, tenant_flag, error))
			return false;
	return true;
}

static void print_names(const char *verb, const json_t *names)
{
	json_t *name;
	size_t i;

	json_array_foreach (names, i, name)
		printf("%s %s\n", verb, json_string_value(name));
}

/* `skipped` may be NULL. */
static void store(const struct box_flags *flags, json_t *servers, json_t *skipped, GError **error)
{
	struct addition addition = { servers, json_array(), json_array(), json_array() };
	json_auto_t *result = json_pack("{sb so so so sO*}", "ok", true, "added", addition.added, "replaced",
					addition.replaced, "unchanged", addition.unchanged, "skipped", skipped);
	const char *name;
	json_t *server;

	json_object_foreach (servers, name, server) {
		if (!server_check(name, server, flags->tenant, error)) {
			g_prefix_error(error, "%s: ", name);
			return;
		}
	}
	if (!registry_change(merge, &addition, flags->tenant, error) || !retire(flags, addition.replaced, error))
		return;
	if (flags->json) {
		box_json_print(result);
		return;
	}
	print_names("added", addition.added);
	print_names("replaced", addition.replaced);
	print_names("unchanged", addition.unchanged);
}

static void warn_of_unset_variables(char *const *env_flag)
{
	for (char *const *variable = env_flag; variable && *variable; variable++)
		if (!strchr(*variable, '=') && !g_getenv(*variable))
			box_warn("%s is not set here, so the server will not have it", *variable);
}

static json_t *read_server(const struct box_flags *flags, char **command, GError **error)
{
	if (!url && !headers)
		return server_from_command_line(flags, command, error);
	if (!url || *command) {
		box_fail(error, BOX_USAGE, "write --url URL --header 'NAME: VALUE', with the quotes",
			 url ? "a server has a --url or a command, and not both" : "--header needs --url");
		return NULL;
	}
	json_auto_t *server = server_from_flags(flags, command, error);

	return server && remote_from_flags(server, url, headers, error) ? json_incref(server) : NULL;
}

static int run_add(const struct box_flags *flags, char **arguments, GError **error)
{
	json_t *server = registry_check_name(arguments[0], error) ? read_server(flags, arguments + 1, error) : NULL;
	json_auto_t *servers = server ? json_pack("{so}", arguments[0], server) : NULL;

	if (servers) {
		warn_of_unset_variables(flags->env);
		store(flags, servers, NULL, error);
	}
	return 0;
}

static int run_import(const struct box_flags *flags, char **arguments, GError **error)
{
	g_auto(GStrv) wanted = box_store_split_names(only);
	json_auto_t *model = server_from_flags(flags, (char *[]){ NULL }, error);
	json_auto_t *skipped = json_array();
	json_auto_t *servers = model ? import_file(arguments[0], model, wanted, skipped, error) : NULL;
	json_t *entry;
	size_t i;

	if (!servers)
		return 0;
	if (json_object_size(servers) == 0 && json_array_size(skipped) == 0)
		box_warn("%s has no servers to import", arguments[0]);
	json_array_foreach (skipped, i, entry)
		box_warn("skipped %s: %s", box_json_string(entry, "name"), box_json_string(entry, "reason"));
	store(flags, servers, skipped, error);
	return 0;
}

static json_t *names_in(json_t *object)
{
	json_t *names = json_array(), *value;
	const char *key;

	json_object_foreach (object, key, value)
		json_array_append_new(names, json_string(key));
	return names;
}

static json_t *describe(const struct box_flags *flags, const char *name, const json_t *server)
{
	g_auto(GStrv) words = box_json_to_strv(json_object_get(server, "command"));
	json_t *command = json_array();
	g_autofree char *shown = remote_is(server) ? mask_argument(server, "", box_json_string(server, "url")) : NULL;

	for (char **word = words; *word; word++) {
		g_autofree char *masked = mask_argument(server, word == words ? "" : word[-1], *word);

		json_array_append_new(command, box_json_text(masked));
	}
	return json_pack("{ss ss so so sO? ss* so*}", "name", name, "state", hosted_state(flags, name), "command",
			 command, "env", names_in(json_object_get(server, "env")), "options",
			 json_object_get(server, "options"), "url", shown, "headers",
			 shown ? names_in(json_object_get(server, "headers")) : NULL);
}

static void print_servers(const json_t *listed)
{
	g_autoptr(GPtrArray) rows = box_table_new();
	json_t *server;
	size_t i;

	BOX_TABLE_ADD(rows, "NAME", "STATE", "VARIABLES", "COMMAND");
	json_array_foreach (listed, i, server) {
		g_autofree char *variables =
			box_json_join(json_object_get(server, "headers") ?: json_object_get(server, "env"), " ");
		g_autofree char *command = box_json_join(json_object_get(server, "command"), " ");

		BOX_TABLE_ADD(rows, box_json_string(server, "name"), box_json_string(server, "state"),
			      *variables ? variables : "-", box_json_string(server, "url") ?: command);
	}
	if (rows->len > 1)
		box_print_table(rows);
}

static int run_list(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	json_auto_t *servers = registry_load(flags->tenant, error);
	json_auto_t *listed = json_array();
	const char *name;
	json_t *server;

	if (!servers)
		return 0;
	json_object_foreach (servers, name, server)
		json_array_append_new(listed, describe(flags, name, server));
	if (flags->json)
		box_json_print_new(json_pack("{sb sO}", "ok", true, "servers", listed));
	else
		print_servers(listed);
	return 0;
}

static bool take_out(json_t *registry, void *names, GError **error)
{
	for (char **name = names; *name; name++)
		if (!json_object_get(registry, *name))
			return registry_refuse_unknown(registry, *name, error);
	for (char **name = names; *name; name++)
		json_object_del(registry, *name);
	return true;
}

static int run_remove(const struct box_flags *flags, char **names, GError **error)
{
	json_auto_t *removed = box_json_from_strv(names);

	if (!registry_change(take_out, names, flags->tenant, error) || !retire(flags, removed, error) ||
	    !forget_homes(names, flags->tenant, error))
		return 0;
	if (flags->json)
		box_json_print_new(json_pack("{sb sO}", "ok", true, "removed", removed));
	else
		print_names("removed", removed);
	return 0;
}

const struct box_command mcp_add_command = {
	.name = "mcp add",
	.arguments = "NAME [-- COMMAND [ARG...]]",
	.summary = "Add a server for box to host",
	.options = { remote_options, force_options, SERVER_OPTIONS, server_hosting_options },
	.min_arguments = 1,
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_add,
};

const struct box_command mcp_import_command = {
	.name = "mcp import",
	.arguments = "FILE",
	.summary = "Add the servers in a client's config, or in LangBot's records",
	.options = { import_options, force_options, SERVER_OPTIONS, server_hosting_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_import,
};

const struct box_command mcp_list_command = {
	.name = "mcp list",
	.summary = "List the servers that have been added",
	.run = run_list,
};

const struct box_command mcp_remove_command = {
	.name = "mcp remove",
	.arguments = "NAME...",
	.summary = "Stop servers, and delete their records, homes and caches",
	.min_arguments = 1,
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_remove,
};
