#pragma once

#include "common/options/flags.h"

extern const GOptionEntry checkpoint_options[]; /* of every verb */

extern const struct box_command checkpoint_save_command;
extern const struct box_command checkpoint_restore_command;
extern const struct box_command checkpoint_remove_command, checkpoint_prune_command, checkpoint_verify_command;
extern const struct box_command checkpoint_list_command, checkpoint_diff_command;
