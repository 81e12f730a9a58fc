#pragma once

#include "common/options/flags.h"

extern const struct box_command image_pull_command;
extern const struct box_command image_import_command, image_list_command, image_show_command;
extern const struct box_command image_remove_command, image_prune_command, image_commit_command;
