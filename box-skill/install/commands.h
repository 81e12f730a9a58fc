#pragma once

#include "common/options/flags.h"

extern const struct box_command skill_install_command, skill_update_command, skill_verify_command, skill_remove_command;
