/* Finding the cgroups beneath which a sandbox's own can be made. */
#pragma once

#include "common/base/error.h"

#define CGROUP_PREFIX "box-"
#define CGROUP_LEAF CGROUP_PREFIX "main" /* for the processes of a v2 cgroup that has sandboxes beneath it */
#define NO_LIMIT G_MAXINT64

enum resource {
	MEMORY,
	CPU,
	PIDS,
	RESOURCES,
};

/* Limits are arrays indexed by resource: bytes, microseconds of CPU time in a second, and tasks. */

extern const char *const controller_names[RESOURCES];

struct cgroup {
	int version;       /* 1 or 2; 0 when there is none */
	char *path;        /* its directory; NULL when no mount shows it */
	size_t top_length; /* how much of the path is the mount point */
};

/* Fills in this process's cgroup for each controller. One that no v1 hierarchy has is looked for in v2. */
void cgroup_find_own(struct cgroup own[RESOURCES]);

/* Whether a file such as cgroup.controllers names the controller. */
bool cgroup_lists(const char *list, enum resource resource);

/* The text of a cgroup's file, or NULL. */
char *cgroup_read(const char *directory, const char *name);

/* The number after `key` at the start of a line of `text`, or -1. It reads /proc's status files too. */
gint64 keyed_number(const char *text, const char *key);

/*
 * The v2 cgroup that can hand controllers to a new child, or NULL with the reason. It may move this process, and
 * then lowers `limits` to those it left behind. `enabled` says which controllers the child will have.
 */
char *unified_parent(const struct cgroup *own, const char *id, gint64 limits[RESOURCES], bool enabled[RESOURCES],
		     GError **error);

/* Moves this process to a delegated systemd scope that is held to `ceiling`. Returns its directory, or NULL. */
char *scope_enter(const struct cgroup *own, const char *id, const gint64 ceiling[RESOURCES], GError **error);

/* Whether a box that started in `own` has made a scope for others to join. */
bool scope_is_shared_from(const struct cgroup *own, const gint64 ceiling[RESOURCES]);

/* Asks systemd whether `own` is the cgroup of a unit with Delegate=yes. */
bool unit_is_delegated(const struct cgroup *own);
