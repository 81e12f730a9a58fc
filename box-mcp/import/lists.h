/* Where each client keeps its servers in its config. */
#pragma once

#include "box-mcp/import/entry.h"

/* Calls import->take for each entry of the config at `path`, or for those in import->only. */
bool import_lists_read(struct import *import, json_t *root, const char *path);
