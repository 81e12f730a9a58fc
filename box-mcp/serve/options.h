/* The operator's flags, and the tenant, skills and servers that they narrow the server to. */
#pragma once

#include "common/options/flags.h"

extern struct serve_flags {
	const struct box_flags *shared; /* set by serve_start */
	char *http, *token_file, **servers, **tools;
	gboolean no_token;
} serve_flags;

extern const GOptionEntry serve_options[];

/* box-mcp and box-mcp-http take the same flags. */
#define SERVE_COMMAND(run_function) \
	{ \
		.name = "mcp serve", \
		.summary = "Be one MCP server, with box's tools and skills and the added servers", \
		.options = { serve_options,       box_session_options, box_workspace_options, box_profile_options, \
			     box_sandbox_options, box_run_options,     box_binding_options,   box_checkpoint_options }, \
		.run = (run_function) \
	}

/* The words that repeat, for another of box's programs, what this one was told of `command`'s flags. */
void serve_repeat_flags(const struct box_flags *flags, GStrvBuilder *words, const struct box_command *command);

void serve_set_scope(const char *tenant);
const char *serve_tenant(void);
char *const *serve_bound_skills(void); /* NULL for all */

/* The registry, as far as --servers shows it. */
json_t *serve_registry(GError **error);
