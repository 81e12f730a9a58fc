/* --tools, with which the operator narrows what a model is offered. */
#pragma once

#include "common/options/flags.h"
#include "common/spec/spec.h"

/* Between a hosted server's name and its tool's. */
#define BOX_TOOL_SEPARATOR "__"

#define BOX_TOOL_NOT_NAMED "--tools does not name it"

#define BOX_TOOLS_OPTION(place) BOX_VALUES("tools", 0, place, "A,B", "act as if there were no tools but these")

extern const GOptionEntry box_tool_filter_options[];

/* Fails, listing box's own tools, unless this is one of them. */
bool box_tool_check_name(const char *name, GError **error);

/* The tools that the flag in box_tool_filter_options names, or NULL without it. The caller frees them. */
bool box_tool_filter_names(char ***names, GError **error);

/* Why one of box's own tools is not offered, or NULL if it is. Without names, all that the spec allows are. */
const char *box_tool_withheld(const char *tool, const struct box_spec *spec, char *const *named);

/* Fails if that flag leaves the tool out. */
bool box_tool_check_allowed(const char *tool, GError **error);
