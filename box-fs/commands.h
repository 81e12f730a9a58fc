#pragma once

#include "common/options/flags.h"

extern const struct box_command fs_read_command, fs_write_command, fs_edit_command;
extern const struct box_command call_read_command, call_write_command, call_edit_command;
extern const struct box_command fs_glob_command, fs_grep_command, call_glob_command, call_grep_command;
extern const struct box_command tools_command;
