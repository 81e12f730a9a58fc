/* A rule of --allow-host or --secret on the first line, and a host on the second. */
#include "common/settings/secret-rules.h"
#include "tests/fuzz/fuzz.h"

static bool covers(const struct box_host_rule *rule, const struct box_endpoint *endpoint)
{
	g_autofree char *suffix = g_strconcat(".", rule->endpoint.host, NULL);

	if (rule->wildcard)
		return !endpoint->is_address && g_str_has_suffix(endpoint->host, suffix);
	return g_str_equal(rule->endpoint.host, endpoint->host);
}

/* The host of a secret is allowed by what follows its @. */
static void check_secret(char *text)
{
	g_auto(GStrv) rules = box_secret_rules_normalise((char *[]){ text, NULL }, NULL);
	struct box_secret_rule secret;

	g_assert_true(box_secret_rule_parse(text, &secret, NULL) == (rules != NULL));
	if (!rules)
		return;
	g_auto(GStrv) again = box_secret_rules_normalise(rules, NULL);

	g_assert_cmpstrv(again, rules);
	secret.endpoint.port = secret.endpoint.port ?: 443;
	g_assert_true(box_host_rules_list((char *[]){ rules[0] + strlen(secret.name) + 1, NULL }, &secret.endpoint));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_auto(GStrv) lines = input_lines(data, size, 2);
	g_auto(GStrv) rules = box_host_rules_normalise((char *[]){ lines[0], NULL }, NULL);
	struct box_host_rule rule;
	struct box_endpoint endpoint;

	check_secret(lines[0]);
	g_assert_true(box_host_rule_parse(lines[0], &rule, NULL) == (rules != NULL));
	if (!rules)
		return 0;
	g_auto(GStrv) again = box_host_rules_normalise(rules, NULL);

	g_assert_cmpstrv(again, rules);
	if (!lines[1] || !box_endpoint_set(&endpoint, lines[1], strlen(lines[1]), rule.endpoint.port ?: 443))
		return 0;
	g_assert_true(box_host_rules_list(rules, &endpoint) == covers(&rule, &endpoint));
	if (endpoint.is_address && !box_endpoint_is_public(&endpoint) && !box_endpoint_is_loopback(&endpoint))
		g_assert_true(box_host_rules_admit(rules, &endpoint) == covers(&rule, &endpoint));
	endpoint.port = rule.endpoint.port == 1 ? 2 : 1;
	g_assert_false(box_host_rules_list(rules, &endpoint));
	return 0;
}
