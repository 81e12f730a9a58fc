/* One client, with a message on each line of standard input and output. */
#pragma once

#include "common/base/error.h"

/* Returns when the client has gone. */
bool serve_stdio(GError **error);
