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

/* Says whether a command is running. */
void disk_reserve_set_busy(struct disk_reserve *reserve, bool busy);
