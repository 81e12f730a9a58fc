/* The life of a native sandbox's first process, from clone to exec. */
#pragma once

#include "box-exec/confine/rootfs.h"

/*
 * Isolates the process, and runs box-init on `stream`. On the way it awaits there the entrances of limits_admit, which
 * come once the id maps are written, and then rootfs_hand_over. It returns only when a step has failed.
 */
bool enter_sandbox(const struct sandbox *sandbox, const struct identity *identity, struct rootfs *rootfs, int stream,
		   GError **error);
