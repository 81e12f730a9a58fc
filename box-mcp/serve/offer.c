#include "box-mcp/serve/offer.h"

#include "box-mcp/serve/names.h"
#include "box-mcp/serve/options.h"
#include "box-mcp/servers/server.h"
#include "common/settings/config.h"
#include "common/skills/store.h"
#include "common/tools/describe.h"
#include "common/tools/filter.h"

static struct box_spec *sandbox;
static char **named;
static bool read_only, offline, bounded, servers_named;

/* The default profile has no network either, but whoever uses it has not asked to keep the added servers offline. */
static bool asked_to_be_offline(const struct box_spec *spec)
{
	return spec->network_mode == BOX_NETWORK_OFF &&
	       (serve_flags.shared->network || !g_str_equal(spec->profile, "default"));
}

/* Nor has someone who only adds a secret to it. */
static bool has_default_network(const struct box_spec *spec)
{
	return spec->secrets && !*spec->allow_hosts && !box_config_is_set("allow_hosts") &&
	       g_str_equal(spec->profile, "default");
}

const struct box_spec *offer_sandbox(void)
{
	return sandbox;
}

bool offer_start(struct box_spec *spec, char *const *tools, bool names_servers, GError **error)
{
	sandbox = spec;
	named = box_store_split_names(tools);
	servers_named = names_servers;
	read_only = !spec->workspace_writable;
	offline = asked_to_be_offline(spec);
	bounded = (spec->network_mode == BOX_NETWORK_LIST && !has_default_network(spec)) ||
		  (spec->network_mode == BOX_NETWORK_PUBLIC && !spec->network_implied);
	for (char **name = named; name && *name; name++)
		if (!strstr(*name, BOX_TOOL_SEPARATOR) && !box_tool_check_name(*name, error))
			return false;
	return true;
}

const char *offer_withholds_own(const char *tool)
{
	return box_tool_withheld(tool, sandbox, named);
}

json_t *offer_own_tools(void)
{
	/* Only the flags can make this fail, and they were checked at the start. */
	return box_tool_describe(serve_flags.shared, sandbox, named, BOX_DESCRIPTION_ROOM, NULL);
}

static bool names_hosted(const char *server, const char *tool)
{
	g_autofree char *prefix = g_strconcat(server, BOX_TOOL_SEPARATOR, NULL);
	g_autofree char *offered = tool ? names_offer(server, tool) : NULL;

	for (char **name = named; *name; name++) {
		const char *rest = g_str_has_prefix(*name, prefix) ? *name + strlen(prefix) : NULL;

		if (rest && (!tool || g_str_equal(rest, "*") || g_str_equal(rest, tool)))
			return true;
		if (offered ? g_str_equal(*name, offered) : names_may_be_short(*name, server))
			return true;
	}
	return false;
}

const char *offer_withholds_hosted(const char *name, const json_t *server, const char *tool)
{
	if (named)
		return names_hosted(name, tool) ? NULL : BOX_TOOL_NOT_NAMED;
	if (servers_named || (!read_only && !offline && !bounded))
		return NULL;
	struct server_rights rights = server_rights(server, serve_flags.shared->tenant, sandbox);

	if (read_only && rights.writes)
		return "its server can write files, and this one is read-only";
	if (bounded && rights.network)
		return sandbox->network_mode == BOX_NETWORK_LIST
			       ? "its server can reach hosts that this one does not list"
			       : "its server can reach private hosts that this one cannot";
	return offline && rights.network ? "its server has a network, and this one is offline" : NULL;
}

const char *offer_withholds_rest(const char *name, const json_t *server)
{
	return server ? offer_withholds_hosted(name, server, "*") : "there is no such server";
}

bool offer_is_named(void)
{
	return named != NULL;
}
