/* Changing the store. Whatever is made appears by one rename, so a writer may be killed at any point. */
#pragma once

#include "common/base/error.h"

typedef struct store {
	char *path;
	int root;
	int scratch;   /* a directory of this process's own, removed when it ends, or after a crash by the next */
	int downloads; /* for what is to outlast a crash; `prune` removes each file there that nobody has flocked */

	char *scratch_name;
	GArray *pins; /* descriptors of the layers that were added or found, which nobody may remove meanwhile */
	GMutex mutex;
} Store;

/* Makes it if it is missing. */
struct store *store_open(GError **error);

/* The same without `scratch`, so that it works on a full disk. */
struct store *store_open_to_remove(GError **error);

void store_close(struct store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

/* Whether the layer is there. If so, it stays until the store is closed. Any thread may call this. */
bool store_has_layer(struct store *store, const char *diff_id);

/* For a layer's directory: the same by its name, a new one in `scratch`, and putting that in place. */
bool store_pin(struct store *store, const char *name);
int store_begin_layer(struct store *store, char **draft, GError **error);
bool store_finish_layer(struct store *store, const char *draft, const char *name, GError **error);

/* Removes a layer's directory, unless it is pinned. Its files go at the next store_sweep. */
bool store_discard_layer(struct store *store, const char *name);

/* Removes what was discarded, and the scratch directories of the dead. */
bool store_sweep(struct store *store, GError **error);

/* The lock under which names and records change and garbage is found. Closing the descriptor gives it up. */
int store_lock(struct store *store, GError **error);

/* Writes a JSON file in the store, replacing any other. */
bool store_write(struct store *store, const char *path, const json_t *value, GError **error);
