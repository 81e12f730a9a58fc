/* The headers in which the modern era repeats parts of a request, for whatever routes it. Any thread may call these. */
#pragma once

#include "common/base/error.h"

/* Adds "NAME: VALUE", in base64 if a header could not hold the value. */
void routing_add_header(GPtrArray *headers, const char *name, const json_t *value);

/* Adds Mcp-Method, Mcp-Name, and an Mcp-Param- for each argument that the tool's schema marks with x-mcp-header. */
void routing_add_all(GPtrArray *headers, const json_t *message);

/* Notes the marks of these tools, and takes out those whose marks are not valid. Returns whether it took any out. */
bool routing_learn(json_t *tools);
