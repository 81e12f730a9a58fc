/* An entry that starts its server with `docker run -i`, as one that box runs from the same image. */
#pragma once

#include "common/base/error.h"

/* Rewrites the command, variables and options of such a record, and leaves any other. `model` has the caller's flags.
 */
bool docker_run_translate(json_t *server, const json_t *model, GError **error);
