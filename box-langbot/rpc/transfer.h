/*
 * Files that a client sends in chunks. They have no name on disk, and go with the connection. LangBot sends chunks
 * without a context, so a file is a tenant's only from the moment that an action of that tenant takes it.
 */
#pragma once

#include "common/base/error.h"

struct transfers *transfers_new(void);
void transfers_free(struct transfers *transfers);

/* Takes in the data of one __file_chunk. After a bad chunk, what had arrived of its file is gone. */
bool transfers_add_chunk(struct transfers *transfers, const json_t *chunk, GError **error);

/* Ends a transfer. Returns the whole file, open at its start and now the caller's, or -1. */
int transfers_take(struct transfers *transfers, const char *key, GError **error);
