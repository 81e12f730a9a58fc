#include "box-exec/backends/e2b/egress.h"

#include "common/base/json.h"
#include "common/settings/hosts.h"

/* E2B's rules take IPv4 ranges. It denies the private ones in any case, and no rule opens them. */
static bool deny_private(const struct box_spec *spec, json_t *request, GError **error)
{
	char *ranges[] = { "10.0.0.0/8",     "100.64.0.0/10", "168.63.129.16/32",
			   "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
			   "192.168.0.0/16", "198.18.0.0/15", NULL };

	if (*spec->allow_hosts)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "leave it out, or use another backend",
				"E2B's egress rules cannot add --allow-host %s to --network public",
				*spec->allow_hosts);
	json_object_set_new(request, "network", json_pack("{so}", "denyOut", box_json_from_strv(ranges)));
	return true;
}

/* E2B opens ports 80 and 443 for a name, and every port for an address. */
bool egress_add_rules(const struct box_spec *spec, json_t *request, GError **error)
{
	struct box_host_rule rule;

	if (spec->network_mode == BOX_NETWORK_PUBLIC)
		return deny_private(spec, request, error);
	if (spec->network_mode != BOX_NETWORK_LIST)
		return true;
	for (char **text = spec->allow_hosts; *text; text++)
		if (!box_host_rule_parse(*text, &rule, NULL) || rule.endpoint.is_address || rule.endpoint.port)
			return box_fail(error, BOX_BACKEND_UNAVAILABLE,
					"give only names without ports, or use another backend",
					"E2B's egress rules cannot express --allow-host %s", *text);
	json_object_set_new(
		request, "network",
		json_pack("{so s[s]}", "allowOut", box_json_from_strv(spec->allow_hosts), "denyOut", "0.0.0.0/0"));
	return true;
}
