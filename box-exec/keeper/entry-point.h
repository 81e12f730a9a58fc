/* A command whose first word is BOX_ENTRY_POINT, which only the started sandbox can resolve. */
#pragma once

#include "box-exec/sandbox.h"
#include "common/spec/launch.h"

/* Makes such a command what `docker run` would run, in the image's directory unless it has one. Leaves any other. */
bool entry_point_resolve(const struct sandbox *sandbox, struct box_launch *launch, GError **error);
