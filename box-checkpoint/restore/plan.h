/* What a restore is to do. It is worked out from two trees in the store, before the workspace is touched. */
#pragma once

#include "box-checkpoint/store/listing.h"

/* A file that is about to replace another has this name and a UUID. One that a kill left is removed. */
#define DRAFT_PREFIX ".box-restore-"

struct step {
	char *path;
	const struct entry *now, *wanted; /* either may be NULL */
	GPtrArray *inside;                /* the steps beneath a directory, or NULL */
	bool needs_the_rest;              /* it is taken only if all before it in its directory succeeded */
	bool done;
};

typedef struct plan {
	GPtrArray *steps;
	guint32 mode;        /* for the workspace itself, or 0 to leave it */
	json_t *kept;        /* [{path, reason}] for what differs, or may, and is left as it is on purpose */
	GPtrArray *failures; /* a GError for each thing that cannot be restored */
	GPtrArray *listings; /* which hold the entries */
} Plan;

/* `paths` are relative and normalised. With none, all is restored. One that neither tree has is BOX_NOT_FOUND. */
struct plan *plan_restore(struct store *store, const struct hash *now, const struct hash *wanted, char *const *paths,
			  GError **error);
void plan_free(struct plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)
