/* --tools, with which the operator narrows what a model is offered. */
#pragma once

#include "common/options/flags.h"

/* Between a hosted server's name and its tool's. */
#define BOX_TOOL_SEPARATOR "__"

#define BOX_TOOLS_OPTION(place) BOX_VALUES("tools", 0, place, "A,B", "act as if there were no tools but these")

extern const GOptionEntry box_tool_filter_options[];

/* Fails, listing box's own tools, unless this is one of them. */
bool box_tool_check_name(const char *name, GError **error);

/* Takes out of an array of schemas those that the flag in box_tool_filter_options does not name. */
bool box_tool_filter_schemas(json_t *schemas, GError **error);

/* Fails if that flag leaves the tool out. */
bool box_tool_check_allowed(const char *tool, GError **error);
