#include "common/options/main.h"
#include "box-exec/cli/commands.h"
#include "box-exec/keeper/keeper.h"

int main(int argc, char **argv)
{
	static const struct box_command *const commands[] = {
		&exec_command,
		&shell_command,
		&session_list_command,
		&session_show_command,
		&session_stop_command,
		&session_mount_command,
		&session_publish_command,
		&session_cp_command,
		&session_attach_command,
		&session_logs_command,
		&session_kill_command,
		&call_exec_command,
		&call_process_command,
		&log_command,
		&doctor_command,
		&config_command,
		NULL,
	};

	if (argc == 2 && g_str_equal(argv[1], "--keeper"))
		return keeper_main();
	return box_main("exec", commands, argc, argv);
}
