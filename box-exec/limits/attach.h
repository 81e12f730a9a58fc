/* Has systemd move this process, where the kernel does not let it move itself. */
#pragma once

#include <stdbool.h>

/* `subgroup` is an absolute path within the cgroup of `unit`, a delegated unit of the system that runs as this user. */
bool attach_to_unit(const char *unit, const char *subgroup, int patience_seconds);
