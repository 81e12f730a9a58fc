/*
 * A directory's entries, as objects. An object is 'E' and encoded entries, or 'P' and the hashes of parts of the first
 * kind. A large directory is cut into parts where its names decide, so that one change stores one part again.
 */
#pragma once

#include "box-checkpoint/store/entry.h"
#include "box-checkpoint/store/store.h"

enum {
	LISTING_MAX_DEPTH = 2048 /* the scan records no directory deeper than this, so a tree can be recursed into */
};

typedef struct listing {
	GArray *entries; /* of struct entry, in the order of strcmp */
	GArray *parts;   /* of struct hash: the objects that it needs besides its own */
	GPtrArray *buffers;
} Listing;

/* A NULL hash gives an empty listing. Damage is BOX_CHECKSUM_MISMATCH. */
struct listing *listing_read(struct store *store, const struct hash *hash, GError **error);
/* The same without reading the parts, each of which is a listing too. */
struct listing *listing_read_top(struct store *store, const struct hash *hash, GError **error);
void listing_free(struct listing *listing);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Listing, listing_free)

static inline const struct entry *listing_at(const struct listing *listing, guint index)
{
	return &g_array_index(listing->entries, struct entry, index);
}

const struct entry *listing_find(const struct listing *listing, const char *name);

/* Stages sorted entries. */
bool listing_add(struct store *store, const struct entry *entries, guint count, struct hash *hash, GError **error);
