/* /sys/fs/cgroup, from which runtimes learn a sandbox's limits, whatever holds those. */
#pragma once

#include "common/spec/spec.h"

/*
 * Called in the sandbox's cgroup namespace, with the new root as the working directory and /proc in it. `in_cgroup`
 * says that the namespace is rooted at a v2 cgroup of the sandbox's own.
 */
bool limit_files_mount(const struct box_spec *spec, bool in_cgroup, GError **error);
