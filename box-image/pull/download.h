/* One layer, from a registry into the store, by way of a file that a later pull can go on with. */
#pragma once

#include "box-image/pull/registry.h"
#include "box-image/store/store.h"

struct download {
	const char *digest, *diff_id;
	gint64 size;
	_Atomic gint64 received; /* for another thread to watch */
};

/* If another process is getting the same blob, this waits for it. */
bool download_layer(struct registry *registry, struct store *store, struct download *download, GError **error);
