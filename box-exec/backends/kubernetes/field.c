#include "box-exec/backends/kubernetes/field.h"

#include "common/base/json.h"

#include <glib.h>

json_t *field(const json_t *object, const char *path)
{
	g_autofree char *key = g_strndup(path, strcspn(path, "."));
	const char *rest = path + strlen(key);
	json_t *found = json_object_get(object, key);

	for (size_t i = 0; !found && i < json_array_size(object); i++) {
		json_t *inner = field(json_array_get(object, i), path);

		if (inner)
			return inner;
	}
	if (found && *rest)
		return field(found, rest + 1);
	return json_is_null(found) ? NULL : found;
}

const char *field_text(const json_t *object, const char *path)
{
	return json_string_value(field(object, path)) ?: "";
}

json_t *field_pick(const json_t *list, const char *key, const char *value)
{
	json_t *element;
	size_t i;

	json_array_foreach (list, i, element)
		if (g_strcmp0(box_json_string(element, key), value) == 0)
			return element;
	return NULL;
}
