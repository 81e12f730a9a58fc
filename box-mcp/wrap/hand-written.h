/* `box mcp run` that was put before a command by hand: the client gives the entry's `env` to box, among all its own. */
#pragma once

#include "common/base/error.h"

/*
 * Adds to the server's record the variables that its entry is found to hold. Returns a note that names the others
 * which seem meant for it, or NULL. `argv` is box-mcp's.
 */
char *hand_written_take_variables(json_t *server, char **argv);
