/*
 * Keeps a sandbox from filling the file systems that it can write to, with or without a cap. It compares their free
 * space with what the sandbox's processes have written, and only while there are any.
 */
#pragma once

#include "box-exec/sandbox.h"

struct disk_reserve;

/*
 * For a sandbox that has started. Returns NULL if it has no reserve, or its processes are out of sight. `stopped` is
 * told of each command whose processes were killed, with a sentence that says why.
 */
struct disk_reserve *disk_reserve_new(const struct sandbox *sandbox, void (*stopped)(guint64 tag, const char *why));
void disk_reserve_free(struct disk_reserve *reserve);

/*
 * Reports a reserve that does not hold, for which `reserve` is NULL. Not in "unenforced": scripts take that for the
 * limits that they chose, and nobody chose this one.
 */
void disk_reserve_describe(const struct disk_reserve *reserve, const struct sandbox *sandbox, json_t *description);

/* The most that one allocation may take from a device. */
gint64 disk_reserve_room(struct disk_reserve *reserve, dev_t device);

/* Says whether a command is running. */
void disk_reserve_set_busy(struct disk_reserve *reserve, bool busy);
