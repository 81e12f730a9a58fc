#pragma once

#include "common/options/flags.h"

/* The process's own argv, which is what ps(1) shows. */
extern char **mcp_arguments;

extern const struct box_command mcp_run_command, mcp_wrap_command, mcp_add_command, mcp_import_command;
extern const struct box_command mcp_list_command, mcp_remove_command, mcp_prune_command;
extern const struct box_command mcp_start_command, mcp_stop_command, mcp_logs_command;
extern const struct box_command mcp_tools_command, mcp_call_command;
extern const struct box_command mcp_serve_command;
