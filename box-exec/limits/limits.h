/*
 * Limits on memory, CPU and processes for a sandbox that is a child of the keeper: cgroups where one is writable,
 * else stand-ins. The keeper has one thread and clones itself, so nothing here may start another.
 */
#pragma once

#include "box-exec/limits/hits.h"
#include "common/spec/spec.h"

#include <sys/types.h>

struct limits;

/*
 * Chooses the cgroups, named after `id`, notes them in the directory `record` for record_remove_cgroups, and makes
 * the one of v2. Those of v1 can wait until there is a process. Having no writable cgroup is not an error.
 */
struct limits *limits_new(const struct box_spec *spec, const char *id, int record, GError **error);

/* The cgroup v2 directory for CLONE_INTO_CGROUP, or -1. */
int limits_cgroup_fd(const struct limits *limits);

/* Makes the v1 cgroups and sets the stand-in rlimits. Appends descriptors, which stay its own, for limits_enter. */
bool limits_admit(struct limits *limits, pid_t init, GArray *entrances, GError **error);

/* Called by the sandbox's first process: joins the v1 cgroups. */
bool limits_enter(const GArray *entrances, GError **error);

/* Instead of those three, for a first process that another program started. It has one thread and no child yet. */
bool limits_impose(struct limits *limits, pid_t init, GError **error);

/* Called once box-init runs in the finished sandbox, whose own /proc is then at /proc/INIT/root/proc. */
bool limits_watch(struct limits *limits, pid_t init, GError **error);

/* Says whether a command is running. A watchdog goes on for background jobs, and sleeps once there are none. */
void limits_set_busy(struct limits *limits, bool busy);

struct limit_hits limits_count_hits(struct limits *limits);

/*
 * Adds to a sandbox's description: the names "memory", "cpus" and "pids" to its arrays "unenforced" or "stand_ins"
 * where they belong; to its object "limits", how each is held ("cgroup v2", "watchdog", "none"); and, when any is
 * weaker than a cgroup, {"problem": ..., "fix": ...} to its array "warnings".
 */
void limits_describe(const struct limits *limits, json_t *description);

/* Removes the cgroups. The sandbox's processes have ended. */
void limits_free(struct limits *limits);
