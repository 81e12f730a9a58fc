#include "box-langbot/rpc/fields.h"

#include "common/base/json.h"
#include "common/settings/setting.h"

static json_t *member(const json_t *data, const char *key)
{
	json_t *value = json_object_get(data, key);

	return json_is_null(value) ? NULL : value;
}

static bool refuse(const char *key, const char *wanted, GError **error)
{
	return box_fail(error, BOX_BAD_ARGUMENT, NULL, "%s must be %s", key, wanted);
}

bool field_text(const json_t *data, const char *key, char **text, GError **error)
{
	const json_t *value = member(data, key);

	if (!value)
		return true;
	if (!box_json_is_text(value))
		return refuse(key, "text without a NUL character", error);
	g_free(*text);
	*text = g_strstrip(g_strdup(json_string_value(value)));
	return true;
}

bool field_name(const json_t *data, const char *key, char **text, GError **error)
{
	return field_text(data, key, text, error) &&
	       ((*text && **text) || box_fail(error, BOX_BAD_ARGUMENT, NULL, "%s must not be empty", key));
}

bool field_path(const json_t *data, const char *key, char **path, GError **error)
{
	g_autofree char *text = NULL;

	if (!field_text(data, key, &text, error))
		return false;
	if (!text || !*text)
		return true;
	if (*text != '/' || strlen(text) >= PATH_MAX)
		return refuse(key, "an absolute path, of less than " G_STRINGIFY(PATH_MAX) " bytes", error);
	g_free(*path);
	*path = g_steal_pointer(&text);
	return true;
}

bool field_word(const json_t *data, const char *key, const char *const *words, const char **word, GError **error)
{
	const json_t *value = member(data, key);

	if (!value)
		return true;
	for (const char *const *candidate = words; *candidate; candidate++) {
		if (g_strcmp0(*candidate, json_string_value(value)) == 0) {
			*word = *candidate;
			return true;
		}
	}
	g_autofree char *wanted = g_strjoinv(" or ", (char **)words);

	return refuse(key, wanted, error);
}

bool field_real(const json_t *data, const char *key, double least, double most, double *number, GError **error)
{
	const json_t *value = member(data, key);

	if (!value)
		return true;
	*number = json_number_value(value);
	if ((json_is_number(value) ||
	     (box_json_is_text(value) && box_text_to_number(json_string_value(value), number))) &&
	    *number >= least && *number <= most)
		return true;
	return box_fail(error, BOX_BAD_ARGUMENT, NULL, "%s must be a number from %.15g to %.15g", key, least, most);
}

bool field_whole(const json_t *data, const char *key, gint64 least, gint64 most, gint64 *number, GError **error)
{
	double real = (double)*number;

	if (!field_real(data, key, (double)least, (double)most, &real, error))
		return false;
	*number = (gint64)real;
	return (double)*number == real || refuse(key, "a whole number", error);
}

bool field_switch(const json_t *data, const char *key, bool *on, GError **error)
{
	const json_t *value = member(data, key);

	if (json_is_boolean(value))
		*on = json_is_true(value);
	return !value || json_is_boolean(value) ||
	       (box_json_is_text(value) && box_text_to_bool(json_string_value(value), on)) ||
	       refuse(key, "true or false", error);
}

char **field_strings(const json_t *data, const char *key, GError **error)
{
	const json_t *list = member(data, key);
	bool valid = !list || json_is_array(list);

	for (size_t i = 0; valid && i < json_array_size(list); i++)
		valid = box_json_is_text(json_array_get(list, i));
	if (valid)
		return box_json_to_strv(list);
	refuse(key, "a list of texts without a NUL character", error);
	return NULL;
}

char **field_environment(const json_t *data, GError **error)
{
	json_t *variables = member(data, "env"), *value;
	g_autoptr(GPtrArray) assignments = g_ptr_array_new_with_free_func(g_free);
	bool valid = !variables || json_is_object(variables);
	const char *name;

	json_object_foreach (variables, name, value) {
		valid = valid && *name && !strchr(name, '=') && box_json_is_text(value);
		if (valid)
			g_ptr_array_add(assignments, g_strconcat(name, "=", json_string_value(value), NULL));
	}
	if (!valid) {
		refuse("env", "a mapping from names without \"=\" to texts without a NUL character", error);
		return NULL;
	}
	g_ptr_array_add(assignments, NULL);
	return (char **)g_ptr_array_free(g_steal_pointer(&assignments), FALSE);
}
