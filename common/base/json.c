#include "common/base/json.h"

#include "common/base/text.h"

#include <stdio.h>

json_t *box_json_bytes(const char *bytes, size_t length)
{
	if (g_utf8_validate_len(bytes, length, NULL))
		return json_stringn_nocheck(length ? bytes : "", length);
	g_autoptr(GString) text = g_string_new(NULL);

	box_append_utf8(text, bytes, length);
	return json_stringn_nocheck(text->str, text->len);
}

json_t *box_json_text(const char *text)
{
	return text ? box_json_bytes(text, strlen(text)) : json_null();
}

const char *box_json_string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

json_int_t box_json_int(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

bool box_json_bool(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

bool box_json_is_text(const json_t *value)
{
	return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

json_t *box_json_from_strv(char *const *strings)
{
	json_t *array = json_array();

	for (; strings && *strings; strings++)
		json_array_append_new(array, box_json_text(*strings));
	return array;
}

char **box_json_to_strv(const json_t *array)
{
	char **strings = g_new0(char *, json_array_size(array) + 1);
	size_t count = 0, i;
	json_t *element;

	json_array_foreach (array, i, element)
		if (json_is_string(element))
			strings[count++] = g_strdup(json_string_value(element));
	return strings;
}

char *box_json_join(const json_t *array, const char *separator)
{
	g_auto(GStrv) strings = box_json_to_strv(array);

	return g_strjoinv(separator, strings);
}

bool box_json_contains(const json_t *array, const char *string)
{
	size_t i;
	json_t *element;

	json_array_foreach (array, i, element)
		if (g_strcmp0(json_string_value(element), string) == 0)
			return true;
	return false;
}

char *box_json_dump(const json_t *value)
{
	return json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

static bool result_expected;
static const char *result_flag;

void box_json_expect_result(void)
{
	result_expected = true;
}

bool box_json_flag_result(const char *key)
{
	result_flag = result_expected ? key : NULL;
	return result_expected;
}

char *box_json_dump_result(const json_t *value)
{
	json_auto_t *flagged = result_flag && json_is_object(value) ? json_copy((json_t *)value) : NULL;

	if (flagged)
		json_object_set_new(flagged, g_steal_pointer(&result_flag), json_true());
	return box_json_dump(flagged ? flagged : value);
}

void box_json_print(const json_t *value)
{
	g_autofree char *text = box_json_dump_result(value);

	puts(text);
}

void box_json_print_new(json_t *value)
{
	box_json_print(value);
	json_decref(value);
}
