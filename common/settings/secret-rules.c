#include "common/settings/secret-rules.h"

#include "common/base/text.h"

/* The text is not quoted, since someone who has misread the flag may have put the value there. */
bool box_secret_rule_parse(const char *text, struct box_secret_rule *rule, GError **error)
{
	size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
	struct box_host_rule host;

	if (length == 0 || length > BOX_LONGEST_SECRET_NAME || g_ascii_isdigit(*text) || text[length] != '@')
		return box_fail(
			error, BOX_USAGE,
			"put the value in a variable of box's own environment, and write API_KEY@api.example.com",
			"a secret is NAME@HOST[:PORT], where NAME is a variable's name and not its value");
	if (!box_host_rule_parse(text + length + 1, &host, error))
		return box_refine(error, BOX_USAGE, "after the @, write a name or an IP address, with any :PORT");
	if (host.wildcard)
		return box_fail(error, BOX_USAGE, "give the secret once for each host",
				"a secret's host cannot have a *, as %s has", text + length + 1);
	g_strlcpy(rule->name, text, length + 1);
	rule->endpoint = host.endpoint;
	return true;
}

char **box_secret_rules_normalise(char *const *texts, GError **error)
{
	g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func(g_free);
	struct box_secret_rule rule;

	for (; *texts; texts++) {
		if (!box_secret_rule_parse(*texts, &rule, error))
			return NULL;
		g_autofree char *host = box_endpoint_text(&rule.endpoint);
		g_autofree char *text = g_strconcat(rule.name, "@", host, NULL);

		if (!g_ptr_array_find_with_equal_func(rules, text, g_str_equal, NULL))
			g_ptr_array_add(rules, g_steal_pointer(&text));
		if (rules->len > BOX_MOST_SECRETS) {
			box_fail(error, BOX_USAGE, NULL, "there are more than %d secrets", BOX_MOST_SECRETS);
			return NULL;
		}
	}
	g_ptr_array_sort(rules, box_compare_strings);
	g_ptr_array_add(rules, NULL);
	return (char **)g_ptr_array_free(g_steal_pointer(&rules), FALSE);
}
