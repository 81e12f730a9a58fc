#pragma once

#include "box-skill/langbot/request.h"

action_function action_list, action_get, action_scan, action_delete;
