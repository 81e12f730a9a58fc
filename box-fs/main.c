#include "common/options/main.h"
#include "box-fs/commands.h"
#include "box-fs/suggest.h"
#include "common/audit/audit.h"
#include "common/base/json.h"
#include "common/tools/tool.h"

/* `box call` logs its own. */
static void log_command(const struct box_flags *flags, const struct box_command *command, char **arguments,
			const GError *error)
{
	if (!g_str_has_prefix(command->name, "fs "))
		return;
	bool searches = command == &fs_glob_command || command == &fs_grep_command;
	json_auto_t *asked = json_pack("{so so}", "pattern", box_json_text(searches ? arguments[0] : NULL), "path",
				       box_json_text(arguments[searches]));

	box_tool_log(flags, command->name + strlen("fs "), asked, box_audit_has_scope(), error);
}

int main(int argc, char **argv)
{
	static const struct box_command *const commands[] = {
		&fs_read_command,   &fs_write_command,  &fs_edit_command,    &fs_glob_command,
		&fs_grep_command,   &call_read_command, &call_write_command, &call_edit_command,
		&call_glob_command, &call_grep_command, &tools_command,      NULL,
	};

	if (argc > 2 && g_str_equal(argv[1], "--nearest"))
		return suggest_name(argv[2], argv + 3);
	box_after_command = log_command;
	return box_main("fs", commands, argc, argv);
}
