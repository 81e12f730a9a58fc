/* An image's layers, several at a time. */
#pragma once

#include "box-image/pull/registry.h"
#include "box-image/store/store.h"

/* Called a few times a second, in the caller's thread, with the bytes of the layers that the store lacked. */
typedef void layers_progress(void *user, gint64 received, gint64 total);

/* Gets those that the store lacks. The arrays are a manifest's and its config's, both checked. */
bool layers_obtain(struct registry *registry, struct store *store, const json_t *layers, const json_t *diff_ids,
		   layers_progress *progress, void *user, GError **error);
