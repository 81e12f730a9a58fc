/* Keeping automatic checkpoints within the limits of box.checkpoints, and expiring safety saves. */
#pragma once

#include "box-checkpoint/upkeep/garbage.h"

/* Leaves at most `keep` of them, within the size. Needs the exclusive lock. */
bool thin_now(struct store *store, guint keep, struct garbage *garbage, GError **error);

/*
 * For the end of an automatic save or a restore. It works in batches, since freeing space means walking every tree, and
 * not while another process uses the store. The store's lock may be gone afterwards.
 */
bool thin_when_due(struct store *store, GError **error);
