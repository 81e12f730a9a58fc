#pragma once

#include "box-skill/langbot/request.h"

action_function action_preview, action_install;
