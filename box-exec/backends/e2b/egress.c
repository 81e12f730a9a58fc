#include "box-exec/backends/e2b/egress.h"

#include "common/base/json.h"
#include "common/settings/hosts.h"

/* E2B opens ports 80 and 443 for a name, and every port for an address. */
bool egress_add_rules(const struct box_spec *spec, json_t *request, GError **error)
{
	struct box_host_rule rule;

	if (spec->network_mode == BOX_NETWORK_PUBLIC)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "use another backend",
				"E2B cannot enforce --network public");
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
