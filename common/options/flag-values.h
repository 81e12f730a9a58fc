/* The part of flags.c that only a few modules need. */
#pragma once

#include <glib.h>

/* The rows of box_workspace_options that an MCP server has too. */
#define BOX_PROTECTION_OPTIONS \
	BOX_SHARED_VALUES("protect", 0, protect, "PATH", "make this path in the workspace read-only"), \
		BOX_SHARED_VALUES("unprotect", 0, unprotect, "PATH", \
				  "let this path in a project be changed after all")

/* A vector of KEY=VALUE from the values of --env. */
char **box_parse_variables(char *const *given, GError **error);

/* What the current profile gives a repeatable flag, and then `values`, which may be NULL. */
char **box_add_to_profile(const char *flag, char *const *values);
