/*
 * What has happened since a walk began: how far the file systems have filled, and what each command's processes have
 * done. It tells whether another walk is worth its cost, and whom to blame for what that one finds.
 */
#pragma once

#include "box-exec/limits/disk/process-list.h"

struct activity {
	gint64 bytes, inodes; /* every rise in the file systems' use, whoever caused it */
	struct process_counters total;
	GArray *accounts;
};

struct activity *activity_new(void);
void activity_free(struct activity *activity);

/* Adds what processes have done between two process lists. */
void activity_add(struct activity *activity, const GArray *before, const GArray *after);

/* Notes that a command has exited. A short one is in no process list. */
void activity_note_exit(struct activity *activity, guint64 tag);

/* Appends to `tags` those that most likely added `bytes`, which is 0 when it is the entries that are too many. */
void activity_blame(const struct activity *activity, gint64 bytes, GArray *tags);
