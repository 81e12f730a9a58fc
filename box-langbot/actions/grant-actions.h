#pragma once

#include "box-langbot/rpc/call.h"

extern const struct action grant_actions[];
