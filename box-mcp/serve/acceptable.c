#include "box-mcp/serve/acceptable.h"

#include "common/base/json.h"

#include <glib.h>

static void drop_unless(json_t *item, const char *key, json_type type)
{
	const json_t *value = json_object_get(item, key);

	if (value && json_typeof(value) != type)
		json_object_del(item, key);
}

static void mend_labels(json_t *item)
{
	drop_unless(item, "title", JSON_STRING);
	drop_unless(item, "description", JSON_STRING);
	drop_unless(item, "annotations", JSON_OBJECT);
	drop_unless(item, "icons", JSON_ARRAY);
	drop_unless(item, "_meta", JSON_OBJECT);
}

/* A server that offers them must check those headers, and the one behind box never sees any. */
static void drop_header_marks(json_t *schema)
{
	const char *key;
	json_t *property;

	json_object_del(schema, "x-mcp-header");
	json_object_foreach (json_object_get(schema, "properties"), key, property)
		drop_header_marks(property);
}

static bool describes_object(const json_t *schema)
{
	return g_strcmp0(box_json_string(schema, "type"), "object") == 0;
}

void acceptable_tool(json_t *tool)
{
	mend_labels(tool);
	if (!json_is_object(json_object_get(tool, "inputSchema")))
		json_object_set_new(tool, "inputSchema", json_object());
	json_object_set_new(json_object_get(tool, "inputSchema"), "type", json_string("object"));
	drop_header_marks(json_object_get(tool, "inputSchema"));
	if (!describes_object(json_object_get(tool, "outputSchema")))
		json_object_del(tool, "outputSchema");
	json_object_del(tool, "execution"); /* box awaits a task itself */
}

void acceptable_prompt(json_t *prompt)
{
	json_t *named = json_array(), *argument;
	size_t i;

	mend_labels(prompt);
	json_array_foreach (json_object_get(prompt, "arguments"), i, argument) {
		mend_labels(argument);
		if (!json_is_boolean(json_object_get(argument, "required")))
			json_object_del(argument, "required");
		if (box_json_string(argument, "name"))
			json_array_append(named, argument);
	}
	json_object_update_existing_new(prompt, json_pack("{so}", "arguments", named));
}

void acceptable_resource(json_t *resource)
{
	mend_labels(resource);
	drop_unless(resource, "mimeType", JSON_STRING);
	drop_unless(resource, "size", JSON_INTEGER);
	if (!box_json_string(resource, "name"))
		json_object_set(resource, "name",
				json_object_get(resource, "uri") ?: json_object_get(resource, "uriTemplate"));
}
