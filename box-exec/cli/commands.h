#pragma once

#include "common/options/flags.h"

extern const struct box_command exec_command, shell_command, call_exec_command, doctor_command, config_command;
extern const struct box_command session_list_command, session_show_command, session_stop_command;
extern const struct box_command session_logs_command, session_cp_command;
extern const struct box_command session_mount_command, session_publish_command;
extern const struct box_command session_attach_command, session_kill_command, log_command;
extern const struct box_command call_process_command;
