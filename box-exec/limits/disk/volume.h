/* A file system that a sandbox can write to: how much of it is free, and how much of the rest is the sandbox's doing.
 */
#pragma once

#include "box-exec/limits/disk/process-list.h"

struct volume;

/* Notes a writable tree, on the volume that holds it, which is added if it is new. */
void volumes_add_tree(GPtrArray *volumes, const char *path);
void volume_free(struct volume *volume);

/* `done` is what the sandbox did since the last sample. Returns whether that has added to the volume. */
bool volume_sample(struct volume *volume, const struct process_counters *done, gint64 reserve_bytes);

/* The most that one allocation may take from a device just now; G_MAXINT64 if it is none of the volumes. */
gint64 volumes_room(const GPtrArray *volumes, dev_t device, gint64 reserve_bytes);

/* Whether it is below its reserve, of space or of inodes. */
bool volume_is_low(const struct volume *volume);
/* How long the fastest writer would need to get it there. */
gint64 volume_safe_ms(const struct volume *volume);

/*
 * No counter shows fallocate or new inodes. When those may be filling it, this returns the trees to walk, and else
 * NULL. The second takes the walk's result, and returns whether the trees have grown since the one before.
 */
char *const *volume_begin_walk(struct volume *volume);
bool volume_take_walk(struct volume *volume, const struct box_usage *usage);

/* Says why a writer has to be stopped, or returns NULL. *bytes is what it added in this activity; 0 for inodes. */
char *volume_accuse(const struct volume *volume, gint64 *bytes);
void volume_begin_activity(struct volume *volume);
