/* One name in a directory that a command may be changing. */
#pragma once

#include "box-checkpoint/store/entry.h"
#include "box-checkpoint/store/store.h"

#include <sys/stat.h>

#define ENTRY_GONE ((enum entry_kind)0)

/*
 * Fills in an entry that has its name, all but the hash of a directory. The caller frees a link's target. A file is
 * read unless `before`, which may be NULL, vouches for it; its contents go to the store, unless that is NULL.
 */
bool examine(struct store *store, int directory, struct entry *entry, const struct entry *before, GError **error);

/* What errno makes of a name that cannot be opened or read. Fails if the fault is not that name's. */
bool examine_failure(struct entry *entry, GError **error);
