#include "box-exec/network/policy.h"

#include "box-exec/network/machine.h"
#include "common/base/json.h"

static char **rules;
static bool is_public;

bool policy_load(const json_t *settings, GError **error)
{
	g_auto(GStrv) texts = box_json_to_strv(json_object_get(settings, "allow_hosts"));

	if (!json_is_object(settings))
		return box_fail(error, BOX_FAILED, "install box again", "the proxy was given no settings");
	is_public = box_json_bool(settings, "public");
	rules = box_host_rules_normalise(texts, error);
	return rules && (!is_public || machine_open(error));
}

bool policy_is_public(void)
{
	return is_public;
}

char *const *policy_rules(void)
{
	return rules;
}

bool policy_lists(const struct box_endpoint *endpoint)
{
	return box_host_rules_list(rules, endpoint);
}

bool policy_lists_name(const char *name)
{
	struct box_endpoint endpoint = { 0 };
	struct box_host_rule rule;

	g_strlcpy(endpoint.host, name, sizeof(endpoint.host));
	for (char **text = rules; *text && box_host_rule_parse(*text, &rule, NULL); text++) {
		endpoint.port = rule.endpoint.port ? rule.endpoint.port : 443;
		if (box_host_rules_list((char *[]){ *text, NULL }, &endpoint))
			return true;
	}
	return false;
}

bool policy_considers(const struct box_endpoint *endpoint)
{
	return is_public || policy_lists(endpoint);
}

/* Under a wildcard, strangers may be able to make a name that points anywhere. */
static bool is_listed_by_name(const struct box_endpoint *endpoint)
{
	for (char **rule = rules; *rule; rule++)
		if (**rule != '*' && box_host_rules_list((char *[]){ *rule, NULL }, endpoint))
			return true;
	return false;
}

/* Programs write either for the other. */
static bool is_listed_as_localhost(const struct box_endpoint *address)
{
	return (g_str_equal(address->host, "127.0.0.1") || g_str_equal(address->host, "::1")) &&
	       policy_lists(&(struct box_endpoint){ .host = "localhost", .port = address->port });
}

bool policy_admits(const struct box_endpoint *endpoint, const struct box_endpoint *address)
{
	if (is_listed_as_localhost(address))
		return true;
	if (!is_public)
		return box_host_rules_admit(rules, address);
	/* Beside the public network, a name is listed for no other reason than that it is private. */
	if (policy_lists(address) || (is_listed_by_name(endpoint) && !box_endpoint_is_metadata(address)))
		return true;
	struct box_endpoint carried = box_endpoint_carried(address);

	return box_endpoint_is_public(address) && !machine_has(address) &&
	       (g_str_equal(carried.host, address->host) || !machine_has(&carried));
}
