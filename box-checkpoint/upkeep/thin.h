/* Keeping automatic checkpoints within box.checkpoints.max_count and box.checkpoints.max_mb. */
#pragma once

#include "box-checkpoint/upkeep/garbage.h"

/* Leaves at most `keep` of them, within the size. Needs the exclusive lock. */
bool thin_now(struct store *store, guint keep, struct garbage *garbage, GError **error);

/*
 * For the end of an automatic save. It works in batches, since freeing space means walking every tree, and not while
 * another process uses the store. A failure is only warned of. The store's lock may be gone afterwards.
 */
void thin_when_due(struct store *store);
