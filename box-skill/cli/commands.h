#pragma once

#include "common/options/flags.h"

extern const struct box_command skill_list_command, skill_show_command, skill_prompt_command;
extern const struct box_command skill_new_command, skill_validate_command, skill_pack_command;
extern const struct box_command skill_activate_command, call_activate_command, call_register_skill_command;
extern const struct box_command skill_request_command;
extern const struct box_command skill_setup_command, skill_check_command;
extern const struct box_command skill_install_command, skill_update_command, skill_verify_command, skill_remove_command;
