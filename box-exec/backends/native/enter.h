/* The life of a native sandbox's first process, from clone to exec. */
#pragma once

#include "box-exec/confine/rootfs.h"

/*
 * Isolates the process, and runs box-init on `stream`. On the way it awaits three lists of descriptors there: an empty
 * one once the id maps are written, the entrances of limits_admit, and rootfs_hand_over's. It returns only when a step
 * has failed.
 */
bool enter_sandbox(const struct sandbox *sandbox, const struct identity *identity, struct rootfs *rootfs, int stream,
		   GError **error);
