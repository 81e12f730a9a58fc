/* The /etc that sandboxes share has no room for a mount point, so a sandbox that needs one gets a copy. */
#pragma once

#include "common/spec/spec.h"

/* Called inside a running sandbox before `mount` is added. Does nothing unless that lands in the shared /etc. */
bool etc_unshare_for(const struct box_spec *spec, const struct box_mount *mount, int root, GError **error);
