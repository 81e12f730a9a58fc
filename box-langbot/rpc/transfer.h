/*
 * Files that a client sends in chunks. They have no name on disk, and go with the connection. LangBot sends chunks
 * without a context, so a file is a tenant's only from the moment that an action of that tenant takes it.
 */
#pragma once

#include "common/base/error.h"

/* By their keys. */
GHashTable *transfers_new(void);

/* Takes in the data of one __file_chunk. After a bad chunk, what had arrived of its file is gone. */
bool transfers_add_chunk(GHashTable *transfers, const json_t *chunk, GError **error);

/* Ends a transfer. Returns the whole file, open at its start and now the caller's, or -1. */
int transfers_take(GHashTable *transfers, const char *key, GError **error);
