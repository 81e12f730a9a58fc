/* Finding out what each side has. */
#pragma once

#include "box-exec/backends/remote/sync-state.h"

/* From path to struct stamp. */
GHashTable *scan_host(const struct mirror *mirror, GError **error);

typedef void refusal_taker(const struct file_record *record, const char *path, void *user);

/*
 * Brings mirror->remote up to date. Changes that have been written to mirror->out go first, in the same round trip.
 * `refused` hears of those that fail, and is NULL if there are none. The result is about the listing alone.
 */
bool scan_remote(struct mirror *mirror, refusal_taker *refused, void *user, GError **error);
