/* A project's second path (common/spec/host-path.h) in a container. */
#pragma once

#include "common/spec/spec.h"

/*
 * `binds` are all of the container's, the guards too. /tmp and $HOME are box's own directories, and can take the
 * symlink. An image's read-only root cannot, so there each bind in the workspace is repeated beneath the host path.
 */
bool host_path_plan(const struct box_spec *spec, GPtrArray *binds, GError **error);
