/* An agent's tools. One table gives their JSON schemas and the checks on a model's arguments. */
#pragma once

#include "common/options/flags.h"
#include "common/spec/spec.h"
#include "common/tools/filter.h"

/* Every tool, as [{name, title, description, inputSchema, annotations}], in MCP's form. See also describe.h. */
json_t *box_tool_schemas(void);

/*
 * Checks a model's arguments, and returns them with every parameter in its own JSON type and defaults filled
 * in. An optional parameter that has no default is left out unless it was given. Paths are trimmed.
 * Only "content", "old_string" and "new_string" may hold NUL.
 */
json_t *box_tool_check(const char *name, const json_t *arguments, GError **error);

enum box_tool_use {
	BOX_TOOL_LOOKS,      /* and leaves the session as it is */
	BOX_TOOL_USES_FILES, /* without a sandbox; this keeps the session awake, or else is recorded */
	BOX_TOOL_RUNS,
};

/*
 * The spec from the flags. If the session named by -s is running, it is that session's, and flags that contradict it
 * are refused; otherwise what they leave out comes from its record. Without -s the session's name is derived from the
 * workspace and the settings. The skills that the session has activated are among its mounts.
 */
struct box_spec *box_tool_spec_for(const struct box_flags *flags, enum box_tool_use use, GError **error);
/* For BOX_TOOL_USES_FILES. */
struct box_spec *box_tool_spec(const struct box_flags *flags, GError **error);

/*
 * A server sets this for `box call` when descriptor 3 is a pipe whose other end only the server holds. A session that
 * -s does not name is then that server's alone, and ends with it.
 */
#define BOX_TOOL_OWNER_VARIABLE "BOX_OWNER_PIPE"

/*
 * Carries out one tool. The spec is the operator's: it always names a session, and its workspace and rights are that
 * session's if it is running. A result without "ok" gets "ok": true.
 */
typedef json_t *box_tool_function(const struct box_flags *flags, const struct box_spec *spec, const json_t *arguments,
				  GError **error);

/* All of `box call TOOL` but the function: reads stdin, checks, calls and prints. Returns the exit status. */
int box_tool_call(const struct box_flags *flags, const char *tool, box_tool_function *function, GError **error);

/*
 * Gives this process's call its line in the audit log, unless it has one. `arguments` may be NULL, or unchecked. A call
 * that never `began` is logged as refused.
 */
void box_tool_log(const struct box_flags *flags, const char *tool, const json_t *arguments, bool began,
		  const GError *error);

/* Every tool takes the same flags, so that a wrapper need not tell them apart. */
#define BOX_TOOL_OPTIONS \
	box_session_options, box_workspace_options, box_profile_options, box_sandbox_options, box_run_options, \
		box_binding_options, box_checkpoint_options, box_tool_filter_options
#define BOX_TOOL_COMMAND(tool, summary_text, run_function) \
	{ \
		.name = "call " tool, .summary = (summary_text), .options = { BOX_TOOL_OPTIONS }, .always_json = true, \
		.run = (run_function) \
	}
