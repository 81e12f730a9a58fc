/* From a layer's archive to its directory in the store. */
#pragma once

#include "box-image/store/store.h"

/*
 * Unpacks a tar, plain or with gzip or zstd, from where `fd` is to its end. It may be a pipe, so that a layer is
 * unpacked as it arrives; after a failure, not all of it may have been read. Nothing is kept unless the bytes have
 * `digest` (else BOX_CHECKSUM_MISMATCH) and the tar has `diff_id`. Either may be NULL if nobody has stated it.
 *
 * Returns the diff id, or NULL. The layer stays until the store is closed. Threads may add layers at once, in any
 * order.
 */
char *layer_add(struct store *store, int fd, const char *digest, const char *diff_id, GError **error);

/* {id, size_bytes, has_marks} of a layer that is in the store. */
json_t *layer_facts(const struct store *store, const char *diff_id, GError **error);
