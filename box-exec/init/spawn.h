/* Starting one command, on pipes or a pty. */
#pragma once

#include "box-exec/init/state.h"

/* Sets the command's pid and descriptors. `strings` is from box_spawn_parse. Returns false with errno set. */
bool spawn_command(struct command *command, const struct box_spawn *spawn, const char **strings);
