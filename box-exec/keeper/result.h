/* What a client and the audit log are told of a command. */
#pragma once

#include "box-exec/keeper/state.h"

json_t *command_result(const struct command *command);
json_t *command_reply(const struct command *command);
