/* A model's arguments, held against the table of tools. Declared in common/tools/tool.h. */
#include "common/base/json.h"
#include "common/base/typo.h"
#include "common/settings/setting.h"
#include "common/tools/table.h"
#include "common/tools/tool.h"

enum {
	MAX_SHOWN = 60,
	MAX_UNKNOWN_NAMED = 8,
	MAX_VARIABLES = 4096,
};

/* Up to here a double holds every whole number, and a sum of two cannot overflow. */
#define MAX_INTEGER (G_GINT64_CONSTANT(1) << 53)

/* A value as a message shows it: a wrong argument may be megabytes long. */
static char *show(const json_t *value)
{
	if (json_is_object(value) || json_is_array(value))
		return g_strdup(json_is_array(value) ? "an array" : "an object");
	if (json_string_length(value) > MAX_SHOWN)
		return g_strdup_printf("a string of %zu bytes", json_string_length(value));
	return box_json_dump(value);
}

static json_t *refuse(const char *name, const char *wanted, const json_t *given, GError **error)
{
	g_autofree char *shown = show(given);

	box_fail(error, BOX_BAD_ARGUMENT, "correct that argument and call again", "\"%s\" must be %s, not %s", name,
		 wanted, shown);
	return NULL;
}

/* NULL for another type, and for a string that C would cut short. */
static const char *plain_text(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static char *trimmed_text(const json_t *value)
{
	return plain_text(value) ? g_strstrip(g_strdup(json_string_value(value))) : NULL;
}

static json_t *check_text(const struct box_parameter *parameter, json_t *given, GError **error)
{
	if (!json_is_string(given))
		return refuse(parameter->name, "a string", given, error);
	if (parameter->type != BOX_PARAMETER_CONTENT && !plain_text(given))
		return refuse(parameter->name, "a string without NUL characters", given, error);
	if (parameter->type != BOX_PARAMETER_PATH)
		return json_incref(given);
	g_autofree char *path = trimmed_text(given);

	return json_string(path);
}

static json_t *check_choice(const struct box_parameter *parameter, const json_t *given, GError **error)
{
	g_autofree char *text = trimmed_text(given);

	for (const char *const *choice = parameter->choices; text && *choice; choice++)
		if (g_ascii_strcasecmp(text, *choice) == 0)
			return json_string(*choice);
	g_autofree char *choices = g_strjoinv(" or ", (char **)parameter->choices);

	refuse(parameter->name, choices, given, error);
	if (g_str_equal(parameter->name, "encoding"))
		box_refine(error, BOX_BAD_ARGUMENT, "a character set, such as utf-8 or gb18030, goes in \"charset\"");
	return NULL;
}

static json_t *check_integer(const struct box_parameter *parameter, const json_t *given, GError **error)
{
	g_autofree char *text = trimmed_text(given);
	double number = json_number_value(given);
	gint64 max = parameter->max ? parameter->max : MAX_INTEGER;

	if ((json_is_number(given) || (text && box_text_to_number(text, &number))) &&
	    number >= (double)parameter->min && number <= (double)max && number == (double)(json_int_t)number)
		return json_integer((json_int_t)number);
	g_autofree char *wanted =
		parameter->max || number > (double)max
			? g_strdup_printf("a whole number from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT,
					  parameter->min, max)
			: g_strdup_printf("a whole number, %" G_GINT64_FORMAT " or more", parameter->min);

	return refuse(parameter->name, wanted, given, error);
}

static json_t *check_boolean(const struct box_parameter *parameter, const json_t *given, GError **error)
{
	g_autofree char *text = json_is_string(given) ? trimmed_text(given) : show(given);
	bool value;

	if (text && box_text_to_bool(text, &value))
		return json_boolean(value);
	return refuse(parameter->name, "true or false", given, error);
}

static json_t *check_variable(const char *name, json_t *value, GError **error)
{
	if (!*name || strchr(name, '=')) {
		box_fail(error, BOX_BAD_ARGUMENT, "write it as {\"NAME\": \"value\"}",
			 "a variable's name in \"env\" is empty or holds \"=\"");
		return NULL;
	}
	if (plain_text(value))
		return json_incref(value);
	if (json_is_number(value) || json_is_boolean(value)) {
		g_autofree char *text = box_json_dump(value);

		return json_string(text);
	}
	g_autofree char *label = g_strdup_printf("env.%.*s", MAX_SHOWN, name);

	return refuse(label, json_is_string(value) ? "a string without NUL characters" : "a string", value, error);
}

static json_t *check_variables(const struct box_parameter *parameter, json_t *given, GError **error)
{
	json_auto_t *variables = json_object();
	const char *name;
	json_t *value;

	if (!json_is_object(given))
		return refuse(parameter->name, "an object such as {\"NAME\": \"value\"}", given, error);
	if (json_object_size(given) > MAX_VARIABLES) {
		box_fail(error, BOX_TOO_LARGE, "put the data in a file", "\"%s\" has more than %d variables",
			 parameter->name, MAX_VARIABLES);
		return NULL;
	}
	json_object_foreach (given, name, value)
		if (!json_is_null(value) &&
		    json_object_set_new(variables, name, check_variable(name, value, error)) < 0)
			return NULL;
	return json_incref(variables);
}

static json_t *check_value(const struct box_parameter *parameter, json_t *given, GError **error)
{
	switch (parameter->type) {
	case BOX_PARAMETER_CHOICE:
		return check_choice(parameter, given, error);
	case BOX_PARAMETER_INTEGER:
		return check_integer(parameter, given, error);
	case BOX_PARAMETER_BOOLEAN:
		return check_boolean(parameter, given, error);
	case BOX_PARAMETER_VARIABLES:
		return check_variables(parameter, given, error);
	default:
		return check_text(parameter, given, error);
	}
}

/* NULL if there is none. */
static json_t *default_value(const struct box_parameter *parameter)
{
	switch (parameter->type) {
	case BOX_PARAMETER_CHOICE:
		return json_string(parameter->choices[0]);
	case BOX_PARAMETER_INTEGER:
		return json_integer(parameter->default_number);
	case BOX_PARAMETER_BOOLEAN:
		return json_false();
	case BOX_PARAMETER_VARIABLES:
		return json_object();
	default:
		return json_string(parameter->default_text);
	}
}

/* Models that must fill in every parameter write null or "" for those that they do not mean. */
static bool is_absent(const struct box_parameter *parameter, const json_t *given)
{
	return !given || json_is_null(given) ||
	       (!parameter->required && json_is_string(given) && json_string_length(given) == 0);
}

static bool has_parameter(const struct box_tool *tool, const char *name)
{
	const struct box_parameter *parameter = tool->parameters;

	while (parameter->name && !g_str_equal(parameter->name, name))
		parameter++;
	return parameter->name != NULL;
}

static bool is_mistaken_for(const struct box_parameter *parameter, const char *typed)
{
	g_auto(GStrv) names = g_strsplit(parameter->mistaken_for ? parameter->mistaken_for : "", " ", -1);

	for (char **name = names; *name; name++)
		if (box_is_same_word(*name, typed))
			return true;
	return box_is_typo(parameter->name, typed);
}

/* The parameter that an unknown argument stands for, or NULL. */
static const struct box_parameter *find_meant(const struct box_tool *tool, const char *typed)
{
	if (strlen(typed) > MAX_SHOWN || has_parameter(tool, typed))
		return NULL;
	for (const struct box_parameter *parameter = tool->parameters; parameter->name; parameter++)
		if (is_mistaken_for(parameter, typed))
			return parameter;
	return NULL;
}

static const char *find_misnamed(const struct box_tool *tool, const struct box_parameter *parameter,
				 const json_t *arguments)
{
	const char *key;
	json_t *value;

	json_object_foreach ((json_t *)arguments, key, value)
		if (find_meant(tool, key) == parameter)
			return key;
	return NULL;
}

static char *list_parameters(const struct box_tool *tool)
{
	GString *text = g_string_new(tool->name);

	for (const struct box_parameter *parameter = tool->parameters; parameter->name; parameter++)
		g_string_append_printf(text, "%s %s%s", parameter == tool->parameters ? " takes" : ",", parameter->name,
				       parameter->required ? " (required)" : "");
	return g_string_free(text, FALSE);
}

static bool refuse_missing(const struct box_tool *tool, const struct box_parameter *parameter, const json_t *arguments,
			   GError **error)
{
	const char *name = parameter->name, *typed = find_misnamed(tool, parameter, arguments);
	g_autofree char *hint = list_parameters(tool);

	if (typed)
		return box_fail(error, BOX_MISSING_ARGUMENT, hint,
				"%s needs the argument \"%s\"; did you mean that by \"%s\"?", tool->name, name, typed);
	return box_fail(error, BOX_MISSING_ARGUMENT, hint, "%s needs the argument \"%s\"", tool->name, name);
}

static void describe_unknown(GString *message, const struct box_tool *tool, const char *typed)
{
	const struct box_parameter *meant = find_meant(tool, typed);
	g_autofree char *shown = g_utf8_make_valid(typed, (gssize)strnlen(typed, MAX_SHOWN));

	g_string_append_printf(message, "%s%s has no argument \"%s\"", message->len ? "; " : "", tool->name, shown);
	if (!meant)
		return;
	g_string_append_printf(message, ": use \"%s\"", meant->name);
	if (meant->usage)
		g_string_append_printf(message, ", %s", meant->usage);
	for (size_t i = 0; !meant->usage && meant->choices[i]; i++)
		g_string_append_printf(message, "%s%s", i ? " or " : ", which is ", meant->choices[i]);
}

/* Several are named at once, which saves a model a turn for each. A null asks for nothing. */
static bool check_names(const struct box_tool *tool, const json_t *arguments, GError **error)
{
	g_autoptr(GString) message = g_string_new(NULL);
	size_t unknown = 0;
	const char *key;
	json_t *value;

	json_object_foreach ((json_t *)arguments, key, value)
		if (!json_is_null(value) && !has_parameter(tool, key) && unknown++ < MAX_UNKNOWN_NAMED)
			describe_unknown(message, tool, key);
	if (unknown == 0)
		return true;
	g_autofree char *hint = list_parameters(tool);

	return box_fail(error, BOX_BAD_ARGUMENT, hint, "%s", message->str);
}

static bool take_argument(const struct box_tool *tool, const struct box_parameter *parameter, const json_t *arguments,
			  json_t *checked, GError **error)
{
	json_t *given = json_object_get(arguments, parameter->name);
	bool absent = is_absent(parameter, given);

	if (absent && parameter->required)
		return refuse_missing(tool, parameter, arguments, error);
	json_t *value = absent ? default_value(parameter) : check_value(parameter, given, error);

	if (value)
		json_object_set_new(checked, parameter->name, value);
	return value || absent;
}

static bool check_object(const struct box_tool *tool, const json_t *arguments, GError **error)
{
	if (json_is_object(arguments))
		return true;
	g_autofree char *shown = show(arguments), *hint = list_parameters(tool);

	return box_fail(error, BOX_INVALID_JSON, hint, "the arguments must be a JSON object, not %s", shown);
}

json_t *box_tool_check(const char *name, const json_t *arguments, GError **error)
{
	const struct box_tool *tool = box_tools;
	json_auto_t *checked = json_object();

	while (tool->name && !g_str_equal(tool->name, name))
		tool++;
	if (!tool->name) {
		box_fail(error, BOX_USAGE, "see `box tools`", "there is no tool \"%s\"", name);
		return NULL;
	}
	if (!check_object(tool, arguments, error))
		return NULL;
	for (const struct box_parameter *parameter = tool->parameters; parameter->name; parameter++)
		if (!take_argument(tool, parameter, arguments, checked, error))
			return NULL;
	return check_names(tool, arguments, error) ? json_incref(checked) : NULL;
}
