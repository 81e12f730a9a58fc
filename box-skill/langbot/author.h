#pragma once

#include "box-skill/langbot/request.h"

action_function action_create, action_update;
