/*
 * One tenant's checkpoints of one workspace, in <host_root>/.box/checkpoints-1/HASH:
 *
 *	store.json        {"format": 1, "tenant": NAME or null, "workspace": PATH as a file: URI}
 *	objects/XX/REST   contents and listings (object.h, listing.h)
 *	records/TIME-ID   the checkpoints (record.h)
 *	staging/TOKEN/    what one process has added and not yet committed
 *	stamps            the latest checkpoint's tree with newer inodes and ctimes, which spares reading files again
 *	opened-TOKEN      a directory that a restore has made writable (restore/opened.h)
 *	damaged           there from when damage is found until a save has read every file again
 *	weighed           its time is when the store's size was last checked (upkeep/thin.c)
 *
 * An object is on disk before it gets its name in objects/, and that name is before a record needs it. So a crash or a
 * full disk leaves only garbage. The lock is a flock on the store's directory.
 *
 * Objects and listings may be used by several threads, and while root acts as the workspace's owner.
 */
#pragma once

#include "common/options/flags.h"

#define STORE_OBJECTS "objects"
#define STORE_RECORDS "records"
#define STORE_STAGING "staging"
#define STORE_STAMPS "stamps"

enum store_access {
	STORE_SHARED,    /* to read, to add, and to delete records */
	STORE_EXCLUSIVE, /* to delete objects */
};

typedef struct store {
	char *path, *tenant, *workspace_path;
	int root, objects, records;
	int workspace; /* open for reading; -1 after store_open_path */

	GMutex mutex; /* guards the rest, which is for object.c */
	int staging;  /* -1 until store_staging */
	char *staging_name;
	GHashTable *staged; /* of struct hash */
	guint64 staged_bytes;
} Store;

/* The directory that holds every store. */
char *store_parent_path(void);

/* The store of the flags' tenant and workspace, made if it is missing. Waits for the lock. */
struct store *store_open(const struct box_flags *flags, enum store_access access, GError **error);

/* A store that exists, whose workspace need not. It is held exclusively, or the error is BOX_BUSY. */
struct store *store_open_path(const char *path, GError **error);

/* Trades a shared lock for the exclusive one, without waiting. After a failure no lock is held. */
bool store_try_exclusive(struct store *store);

/* Discards what was not committed. */
void store_free(struct store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)

/* This process's directory in staging/, made at the first call. The store keeps the descriptor. */
int store_staging(struct store *store, GError **error);

/* Gives a file in one of the store's directories these contents, wholly and lastingly or not at all. */
bool store_put_json(struct store *store, int directory, const char *name, const json_t *value, GError **error);

/* Removes what killed processes have left in staging/. */
void store_sweep_staging(struct store *store);

/* A save mends a damaged object if the workspace still has its contents, but only this mark makes it look. */
void store_mark_damaged(struct store *store, bool damaged);
bool store_is_marked_damaged(const struct store *store);
