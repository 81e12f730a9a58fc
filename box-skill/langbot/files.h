#pragma once

#include "box-skill/langbot/request.h"

action_function action_list_files, action_read_file, action_write_file;
