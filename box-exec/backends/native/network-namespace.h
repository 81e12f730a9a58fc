/*
 * The sandbox's network namespace, with its loopback up. Making one is the slowest step of a start, so a helper process
 * does that while the caller mounts.
 */
#pragma once

#include "common/base/error.h"

#include <sys/types.h>

/* Returns the helper, or -1 if there can be none. */
pid_t network_namespace_prepare(void);

/* Reaps the helper and moves this process into its namespace. If the helper failed, makes the namespace itself. */
bool network_namespace_enter(pid_t helper, GError **error);
