/* Deleting checkpoints, and the objects that none of the others needs. All of it needs the exclusive lock. */
#pragma once

#include "box-checkpoint/store/record.h"

struct garbage {
	json_t *removed; /* the ids of the checkpoints that went, unless NULL */
	guint64 freed_bytes;
};

/* Deletes a checkpoint, and leaves its objects to garbage_collect. */
bool garbage_discard(struct store *store, const struct record *record, struct garbage *garbage, GError **error);

/*
 * Automatic checkpoints go too, oldest first, if together they hold more than `max_bytes` that the latest and the named
 * ones do not. While damage hides what a checkpoint needs, nothing is deleted, and the error is BOX_CHECKSUM_MISMATCH.
 */
bool garbage_collect(struct store *store, guint64 max_bytes, struct garbage *garbage, GError **error);
