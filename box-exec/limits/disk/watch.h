/*
 * Holds a sandbox to its disk cap. Cheap counters are sampled while anything runs in it, and its trees are walked when
 * those say that it may be over. Walks are numbered from 1.
 */
#pragma once

#include "box-exec/sandbox.h"

struct disk_watch;

/* Where the sandbox's processes cannot be told apart. */
#define DISK_EVERY_TAG 0

struct disk_handlers {
	/* The command with this tag has gone past the cap. The watch kills those of its processes that it can see. */
	void (*blamed)(guint64 tag);
	void (*measured)(guint64 walk);
	/* The cap can no longer be held. errno says why. */
	void (*failed)(void);
};

/* For a sandbox that has started, and whose spec has a cap. */
struct disk_watch *disk_watch_new(const struct sandbox *sandbox, const struct disk_handlers *handlers);
void disk_watch_free(struct disk_watch *watch);

/* Says whether a command is running. The watch goes on for background jobs, and sleeps once there are none. */
void disk_watch_set_busy(struct disk_watch *watch, bool busy);

/* These return the walk that a command's start, or its result, has to wait for; or 0. */
guint64 disk_watch_before_command(struct disk_watch *watch);
guint64 disk_watch_after_command(struct disk_watch *watch, guint64 tag);

/*
 * For an allocation. The first returns the walk that it has to wait for, or 0. The second returns the room that is
 * left, and takes the bytes from it if they fit.
 */
guint64 disk_watch_before_claim(struct disk_watch *watch, gint64 bytes);
gint64 disk_watch_claim(struct disk_watch *watch, gint64 bytes);

/* Whether a command that starts now is unable to write to files, because the sandbox is over its cap. */
bool disk_watch_is_frozen(const struct disk_watch *watch);

/* Adds "disk" to a description's "limits" and, if the watch cannot see all, to "unenforced" with a warning. */
void disk_watch_describe(const struct disk_watch *watch, json_t *description);

/* {"bytes", "entries", "deleted_bytes"}, as of the last walk. */
json_t *disk_watch_usage(const struct disk_watch *watch);
