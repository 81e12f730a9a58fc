/* A sandbox's disk cap, as project quotas (common/workspace/project.h). */
#pragma once

#include "box-exec/sandbox.h"

struct disk_quota;

/* How things stood when a command began. */
struct disk_quota_mark {
	guint64 refusals;
	gint64 bytes, entries;
	bool full;
};

/* Whether any tree of a sandbox that has started can have a quota. */
bool disk_quota_is_possible(const struct sandbox *sandbox);

/* For such a sandbox with a cap, which has run nothing. */
struct disk_quota *disk_quota_new(const struct sandbox *sandbox);
void disk_quota_free(struct disk_quota *quota);

/* Whether one quota covers all that the cap does. Otherwise the watchdog has to hold the sum. */
bool disk_quota_is_whole(const struct disk_quota *quota);

struct disk_quota_mark disk_quota_mark(struct disk_quota *quota);
bool disk_quota_was_hit(struct disk_quota *quota, const struct disk_quota_mark *before, bool failed);

/* Adds "disk" to a description's "limits" if the quota is whole, and else a warning. */
void disk_quota_describe(const struct disk_quota *quota, json_t *description);

/* As disk_watch_usage. */
json_t *disk_quota_usage(const struct disk_quota *quota);
