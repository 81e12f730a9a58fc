/* A checkpoint: a small JSON file that names a tree. Its name, TIME-ID, sorts it among the others. */
#pragma once

#include "box-checkpoint/store/hash.h"
#include "box-checkpoint/store/store.h"

enum {
	RECORD_ID_LENGTH = 12
};

typedef struct record {
	char id[RECORD_ID_LENGTH + 1]; /* lower-case hexadecimal */
	gint64 time;                   /* as from g_get_real_time, but always after that of the one before */
	bool damaged;                  /* its file cannot be understood, and the fields below are empty */
	bool automatic;
	bool safety;          /* a restore made it, as the way back */
	char *message;        /* or NULL */
	char **excludes;      /* never NULL */
	struct hash root;     /* the listing of the workspace */
	guint32 mode;         /* its st_mode, or 0 if that is not known */
	guint64 files, bytes; /* in the tree */
	guint64 added_bytes;  /* the disk that its new objects took */
	guint64 skipped;      /* names that could not be recorded; those excluded do not count */
} Record;

void record_free(struct record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Record, record_free)

/* All of them, damaged ones too, oldest first. The array frees them. */
GPtrArray *record_list(struct store *store, GError **error);

/* The newest that is not damaged, or NULL. It reads no older one. */
struct record *record_latest(struct store *store);

/* Commits the staged objects, and then the record, whose id, time and added_bytes it sets. */
bool record_write(struct store *store, struct record *record, GError **error);

/* Before deleting its objects, call box_sync_directory(store->records). */
bool record_delete(struct store *store, const struct record *record, GError **error);
