#pragma once

#include "common/options/flags.h"

extern const struct box_command checkpoint_save_command;
