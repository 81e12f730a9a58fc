/* The file that "envFile" names in VS Code and Cursor: lines of KEY=VALUE, perhaps quoted, and comments. */
#pragma once

#include "common/base/error.h"

/* Adds its variables to `env`. An error gives the line's number and never its text, which may be a secret. */
bool env_file_read(const char *path, json_t *env, GError **error);
