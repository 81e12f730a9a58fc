#pragma once

#include "box-langbot/call.h"

extern const struct action skill_actions[];
