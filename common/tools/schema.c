/* The table of tools as JSON Schema. Declared in common/tools/tool.h. */
#include "common/base/json.h"
#include "common/tools/table.h"
#include "common/tools/tool.h"

static json_t *integer_schema(const struct box_parameter *parameter)
{
	return json_pack("{ss sI sI so*}", "type", "integer", "default", (json_int_t)parameter->default_number,
			 "minimum", (json_int_t)parameter->min, "maximum",
			 parameter->max ? json_integer(parameter->max) : NULL);
}

static json_t *type_schema(const struct box_parameter *parameter)
{
	switch (parameter->type) {
	case BOX_PARAMETER_CHOICE:
		return json_pack("{ss so ss*}", "type", "string", "enum",
				 box_json_from_strv((char *const *)parameter->choices), "default",
				 parameter->required ? NULL : parameter->choices[0]);
	case BOX_PARAMETER_INTEGER:
		return integer_schema(parameter);
	case BOX_PARAMETER_BOOLEAN:
		return json_pack("{ss sb}", "type", "boolean", "default", false);
	case BOX_PARAMETER_VARIABLES:
		return json_pack("{ss s{ss}}", "type", "object", "additionalProperties", "type", "string");
	default:
		return json_pack("{ss ss*}", "type", "string", "default", parameter->default_text);
	}
}

static json_t *input_schema(const struct box_tool *tool)
{
	json_t *properties = json_object(), *required = json_array();

	for (const struct box_parameter *parameter = tool->parameters; parameter->name; parameter++) {
		json_t *schema = type_schema(parameter);

		json_object_set_new(schema, "description", json_string(parameter->description));
		json_object_set_new(properties, parameter->name, schema);
		if (parameter->required)
			json_array_append_new(required, json_string(parameter->name));
	}
	return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required", required,
			 "additionalProperties", false);
}

json_t *box_tool_schemas(void)
{
	json_t *schemas = json_array();

	for (const struct box_tool *tool = box_tools; tool->name; tool++) {
		json_t *annotations =
			json_pack("{sb sb sb sb}", "readOnlyHint", tool->read_only, "destructiveHint", !tool->read_only,
				  "idempotentHint", tool->read_only, "openWorldHint", tool->open_world);

		json_array_append_new(schemas, json_pack("{ss ss ss so so}", "name", tool->name, "title", tool->title,
							 "description", tool->description, "inputSchema",
							 input_schema(tool), "annotations", annotations));
	}
	return schemas;
}
