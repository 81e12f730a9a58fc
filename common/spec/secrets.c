#include "common/spec/secrets.h"

#include "common/base/json.h"
#include "common/settings/secret-rules.h"
#include "common/settings/setting.h"

enum {
	SHORTEST_VALUE = 8, /* a shorter one, or its stand-in, would be met by chance in what passes the gateway */
	LONGEST_VALUE = 8192,
};

bool box_spec_set_secrets(struct box_spec *spec, char *const *rules, GError **error)
{
	char **copy = rules && *rules ? g_strdupv((char **)rules) : NULL;
	const char *authorities = g_getenv("SSL_CERT_FILE");

	g_strfreev(spec->secrets);
	spec->secrets = copy;
	g_free(spec->authorities);
	spec->authorities = copy && authorities && *authorities ? box_absolute_path(authorities, NULL) : NULL;
	if (copy && spec->network_mode == BOX_NETWORK_OFF)
		box_spec_set_network(spec, BOX_NETWORK_LIST, (char *[]){ NULL });
	return !copy || spec->network_mode != BOX_NETWORK_ON ||
	       box_fail(error, BOX_USAGE, "give --network public, and --allow-host for each private service",
			"the secret %s needs the gateway, which --network on goes without", *copy);
}

void box_spec_trust(struct box_spec *spec, const char *path)
{
	guint count = spec->trusted ? g_strv_length(spec->trusted) : 0;

	if (count > 0 && g_strv_contains((const char *const *)spec->trusted, path))
		return;
	spec->trusted = g_renew(char *, spec->trusted, count + 2);
	spec->trusted[count] = g_strdup(path);
	spec->trusted[count + 1] = NULL;
}

char **box_spec_hosts(const struct box_spec *spec)
{
	g_autoptr(GPtrArray) hosts = g_ptr_array_new_with_free_func(g_free);

	for (char **host = spec->allow_hosts; host && *host; host++)
		g_ptr_array_add(hosts, g_strdup(*host));
	for (char **rule = spec->secrets; rule && *rule; rule++) {
		const char *at = strchr(*rule, '@');

		if (at && !g_ptr_array_find_with_equal_func(hosts, at + 1, g_str_equal, NULL))
			g_ptr_array_add(hosts, g_strdup(at + 1));
	}
	g_ptr_array_add(hosts, NULL);
	return (char **)g_ptr_array_free(g_steal_pointer(&hosts), FALSE);
}

json_t *box_secret_values(char *const *rules, const json_t *known)
{
	json_t *values = json_object();

	for (; rules && *rules; rules++) {
		g_autofree char *name = g_strndup(*rules, strcspn(*rules, "@"));

		json_object_set_new(values, name, box_json_text(box_json_string(known, name) ?: g_getenv(name)));
	}
	return values;
}

/* Returns what is wrong with the value, or NULL. */
static const char *find_fault(const char *value)
{
	size_t length = value ? strlen(value) : 0;

	if (length == 0)
		return value ? "is empty" : "is not set";
	if (strpbrk(value, "\r\n"))
		return "has a line break, which a header cannot hold";
	if (*value == ' ' || value[length - 1] == ' ')
		return "starts or ends with a space";
	for (const char *at = value; *at; at++)
		if (!g_ascii_isprint(*at))
			return "has a character that is not printable ASCII";
	if (length < SHORTEST_VALUE)
		return "is shorter than 8 characters";
	return length > LONGEST_VALUE ? "is longer than 8192 characters" : NULL;
}

/* As after --secret $KEY@HOST. The usual error would print the value, as the name. */
static bool is_a_value(const char *name)
{
	g_auto(GStrv) variables = g_listenv();

	for (char **variable = variables; *variable; variable++)
		if (g_strcmp0(g_getenv(*variable), name) == 0)
			return !find_fault(name);
	return false;
}

bool box_secret_values_check(json_t *values, GError **error)
{
	const char *name;
	json_t *value;

	json_object_foreach (values, name, value) {
		const char *fault = find_fault(json_string_value(value));

		if (!json_is_string(value) && is_a_value(name))
			return box_fail(error, BOX_USAGE, "write the name without a $",
					"a secret is named by a variable's value, and not by its name");
		if (fault)
			return box_fail(error, BOX_USAGE,
					"export the value in the environment that box is started with",
					"the secret $%s %s", name, fault);
	}
	return true;
}

bool box_secrets_check_set(char *const *rules, const json_t *known, GError **error)
{
	json_auto_t *values = box_secret_values(rules, known);

	return box_secret_values_check(values, error);
}

static bool any_holds(char *const *texts, const char *value)
{
	for (; texts && *texts; texts++)
		if (strstr(*texts, value))
			return true;
	return false;
}

bool box_secret_values_check_apart(json_t *values, const struct box_launch *launch, GError **error)
{
	const char *name;
	json_t *json;

	json_object_foreach (values, name, json) {
		const char *value = json_string_value(json);

		if (g_environ_getenv(launch->env, name))
			return box_fail(error, BOX_USAGE, "leave that variable out: commands get a stand-in in it",
					"$%s is a secret, so it cannot also be set for a command", name);
		if (find_fault(value))
			continue;
		if (any_holds(launch->env, value))
			return box_fail(error, BOX_USAGE, "leave that variable out, or make it a secret too",
					"one of the command's variables holds the value of the secret $%s", name);
		if (any_holds(launch->argv, value) || any_holds((char *[]){ launch->script, NULL }, value))
			return box_fail(error, BOX_USAGE, "use single quotes, so that the sandbox's shell expands it",
					"the command holds the value of the secret $%s", name);
	}
	return true;
}

bool box_spec_check_apart(const struct box_spec *spec, const struct box_launch *launch, GError **error)
{
	json_auto_t *values = spec->secrets ? box_secret_values(spec->secrets, spec->secret_values) : NULL;

	return box_secret_values_check_apart(values, launch, error);
}
