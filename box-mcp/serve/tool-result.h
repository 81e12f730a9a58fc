/* What `box call` has printed, as the result of an MCP tool. */
#pragma once

#include <jansson.h>

/* The fields become the structured content, and a text for the model that says each thing once. Takes them over. */
json_t *tool_result(json_t *fields);
