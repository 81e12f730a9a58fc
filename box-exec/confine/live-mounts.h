/* Changes to the mounts of a running namespace sandbox, for a backend's table. */
#pragma once

#include "box-exec/sandbox.h"
#include "common/spec/launch.h"

bool live_mounts_add(struct sandbox *sandbox, const struct box_mount *mount, GError **error);
bool live_mounts_refresh(struct sandbox *sandbox, struct box_launch *launch, GError **error);
