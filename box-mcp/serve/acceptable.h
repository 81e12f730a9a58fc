/* Clients refuse a whole list for one malformed item, which would take every server's away. These mend one. */
#pragma once

#include <jansson.h>

void acceptable_tool(json_t *tool);
void acceptable_prompt(json_t *prompt);
/* Or a template. */
void acceptable_resource(json_t *resource);
