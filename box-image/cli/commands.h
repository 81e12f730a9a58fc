#pragma once

#include "common/options/flags.h"

extern const struct box_command image_list_command;
