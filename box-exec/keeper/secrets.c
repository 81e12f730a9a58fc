#include "box-exec/keeper/secrets.h"

#include "box-exec/keeper/trust.h"
#include "common/base/json.h"
#include "common/base/token.h"
#include "common/settings/secret-rules.h"
#include "common/spec/secrets.h"

#define LABEL "stand_in_"

enum {
	FEWEST_DIGITS_AFTER_LABEL = 16
};

static json_t *values, *stand_ins; /* by name */

/* With the value's length, a swap moves no byte of a message. The label explains a stand-in that has gone astray. */
static json_t *new_stand_in(size_t length)
{
	g_autoptr(GString) text = g_string_new(length >= strlen(LABEL) + FEWEST_DIGITS_AFTER_LABEL ? LABEL : "s");

	while (text->len < length) {
		g_autofree char *digits = box_token_new();

		g_string_append(text, digits);
	}
	return json_stringn(text->str, length);
}

bool secrets_start(const struct box_spec *spec, const json_t *given, GError **error)
{
	const char *name;
	json_t *value;

	if (!spec->secrets)
		return true;
	values = box_secret_values(spec->secrets, given);
	stand_ins = json_object();
	json_object_foreach (values, name, value)
		json_object_set_new(stand_ins, name, new_stand_in(json_string_length(value)));
	return box_secret_values_check(values, error);
}

bool secrets_check_unchanged(const struct box_spec *spec, json_t *given, GError **error)
{
	const char *name;
	json_t *value;

	json_object_foreach (given, name, value)
		if (json_is_string(value) && json_object_get(values, name) &&
		    !json_equal(value, json_object_get(values, name)))
			return box_fail(
				error, BOX_SESSION_CONFLICT,
				"end it with `box session stop`, and the next command starts with the new value",
				"the session \"%s\" is running with another value of the secret $%s", spec->session,
				name);
	return true;
}

json_t *secrets_for_gateway(const struct box_spec *spec)
{
	json_t *secrets = json_array();
	struct box_secret_rule rule;

	for (char **text = spec->secrets; text && *text; text++)
		if (box_secret_rule_parse(*text, &rule, NULL))
			json_array_append_new(secrets, json_pack("{ss ss si sO sO}", "name", rule.name, "host",
								 rule.endpoint.host, "port", rule.endpoint.port,
								 "value", json_object_get(values, rule.name),
								 "stand_in", json_object_get(stand_ins, rule.name)));
	return secrets;
}

bool secrets_check_launch(const struct box_launch *launch, GError **error)
{
	return box_secret_values_check_apart(values, launch, error);
}

void secrets_prepare(struct box_launch *launch)
{
	const char *name;
	json_t *stand_in;

	if (values)
		trust_prepare(launch);
	json_object_foreach (stand_ins, name, stand_in)
		launch->env = g_environ_setenv(launch->env, name, json_string_value(stand_in), TRUE);
}
