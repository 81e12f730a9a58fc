#include "box-mcp/servers/reach.h"

#include "box-mcp/servers/mounts.h"
#include "common/settings/hosts.h"
#include "common/spec/secrets.h"

/* In a list a name leads only to public addresses. Beside the public network it also leads to private ones. */
static bool adds_to_public(const struct box_spec *spec, const char *text)
{
	struct box_host_rule rule;

	if (!box_host_rule_parse(text, &rule, NULL))
		return true;
	return rule.endpoint.is_address ? !box_endpoint_is_public(&rule.endpoint)
					: spec->network_mode == BOX_NETWORK_PUBLIC;
}

bool reach_is_within(const struct box_spec *spec, const struct box_spec *bound)
{
	if (spec->network_mode == BOX_NETWORK_OFF || bound->network_mode == BOX_NETWORK_ON)
		return true;
	if (!box_spec_has_gateway(spec) || !box_spec_has_gateway(bound))
		return false;
	g_auto(GStrv) hosts = box_spec_hosts(spec), allowed = box_spec_hosts(bound);

	if (bound->network_mode == BOX_NETWORK_LIST)
		return spec->network_mode == BOX_NETWORK_LIST && box_host_rules_cover(allowed, hosts);
	for (char **rule = hosts; *rule; rule++)
		if (adds_to_public(spec, *rule) && !g_strv_contains((const char *const *)allowed, *rule))
			return false;
	return true;
}

static char *find_localhost(char *const *allowed, char *const *words)
{
	static const char *const hosts[] = { "localhost:", "127.0.0.1:", "[::1]:" };
	struct box_host_rule rule;

	for (; words && *words; words++) {
		for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++) {
			const char *at = strstr(*words, hosts[i]);
			size_t length = strlen(hosts[i]);
			g_autofree char *text = at ? g_strndup(at, length + strspn(at + length, G_CSET_DIGITS)) : NULL;

			if (text && box_host_rule_parse(text, &rule, NULL) &&
			    !box_host_rules_list(allowed, &rule.endpoint))
				return g_steal_pointer(&text);
		}
	}
	return NULL;
}

/* A server that finds its database missing often runs on, so no result would ever say why. */
char *reach_explain_localhost(const struct box_spec *spec, const struct box_launch *launch)
{
	if (spec->network_mode != BOX_NETWORK_PUBLIC || spec->session || mounts_are_absent(spec))
		return NULL;
	g_auto(GStrv) allowed = box_spec_hosts(spec);
	g_autofree char *service = find_localhost(allowed, launch->argv) ?: find_localhost(allowed, launch->env);

	return service ? g_strdup_printf(
				 "%s is the sandbox's own: for this machine's, add --network public --allow-host %s",
				 service, service)
		       : NULL;
}
