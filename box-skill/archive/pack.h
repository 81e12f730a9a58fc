/* A zip that depends on nothing but the files' names, contents and execute bits. */
#pragma once

#include "common/base/error.h"

/* Replaces `output` with a zip of `package` under the one directory `name`. `path` names the package in messages. */
bool pack_zip(int package, const char *path, const char *name, const char *output, GError **error);
