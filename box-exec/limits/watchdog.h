/* What the keeper does in place of a memory or a pids cgroup: it samples the sandbox's own /proc. */
#pragma once

#include "box-exec/limits/hits.h"
#include "common/base/error.h"

#include <sys/types.h>

struct watchdog;

/* Holds memory to `memory_bytes`, and notes when the sandbox reaches `tasks`. Either is 0 when a cgroup does it. */
struct watchdog *watchdog_new(pid_t init, gint64 memory_bytes, gint64 tasks, GError **error);
void watchdog_set_busy(struct watchdog *watchdog, bool busy);
struct limit_hits watchdog_count_hits(struct watchdog *watchdog);
void watchdog_free(struct watchdog *watchdog);
