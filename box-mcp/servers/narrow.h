/* `box mcp add --tools`, which narrows a server for every caller. */
#pragma once

#include "common/base/error.h"

bool narrow_check_call(const char *name, const json_t *server, const char *tool, GError **error);

/* Takes the other tools out of the server's list, and warns of a named one that it lacks. */
void narrow_list(const char *name, const json_t *server, json_t *tools);
