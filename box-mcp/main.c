#include "common/options/main.h"
#include "box-mcp/cli/commands.h"
#include "box-mcp/supervisor/protocol.h"
#include "box-mcp/supervisor/supervisor.h"

static const struct box_command *const commands[] = {
	/* clang-format off */
	&mcp_run_command,
	&mcp_wrap_command,
	&mcp_add_command,
	&mcp_import_command,
	&mcp_list_command,
	&mcp_remove_command,
	&mcp_prune_command,
	&mcp_start_command,
	&mcp_stop_command,
	&mcp_logs_command,
	&mcp_tools_command,
	&mcp_call_command,
	&mcp_serve_command,
	NULL,
	/* clang-format on */
};

int main(int argc, char **argv)
{
	mcp_arguments = argv;
	if (argc == 6 && g_str_equal(argv[1], SUPERVISOR_FLAG))
		return supervisor_main(argv + 2);
	return box_main("mcp", commands, argc, argv);
}
