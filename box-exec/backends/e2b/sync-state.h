/* The parts of the mirror, and what they know. Every path is the absolute one in the sandbox. */
#pragma once

#include "box-exec/backends/e2b/mirror.h"
#include "common/workspace/unpack.h"

#include <linux/openat2.h>
#include <sys/stat.h>

#define MOST_BYTES ((gint64)4 << 30) /* in one transfer */
#define CONFLICT_SUFFIX ".conflict-"
#define EXACTLY (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)
#define NANOSECONDS 1000000000L

enum {
	MOST_ENTRIES = 500000,
	GREATEST_DEPTH = 128,
};

/* Enough to tell that an entry has changed. All zeros: there is none. A directory has only its mode. */
struct stamp {
	mode_t mode;
	gint64 size;
	struct timespec mtime, ctime;
};

/* How an entry looked on each side when the two last agreed. */
struct agreement {
	struct stamp host, remote;
};

/* A mount, opened for one round. */
struct place {
	const struct box_mount *mount;
	int fd; /* -1 if the host has nothing */
	struct stat st;
};

struct mirror {
	const struct envd *envd;
	int scratch;
	GPtrArray *mounts;  /* those that the sandbox has */
	GHashTable *agreed; /* path to struct agreement */
	GHashTable *remote; /* path to struct stamp, as last listed, in places that go both ways */
	char *listing_digest;

	/* For one round. */
	GHashTable *places; /* target to struct place */
	GString *notes;
};

/* ledger.c */

struct stamp stamp_of(const struct stat *st);
bool stamp_equal(const struct stamp *a, const struct stamp *b);

/* These give zeros for a path that is not there. */
const struct stamp *stamp_in(GHashTable *stamps, const char *path);
const struct agreement *sync_find(const struct mirror *mirror, const char *path);

void sync_set(struct mirror *mirror, const char *path, struct stamp host, struct stamp remote);

/* The innermost place that holds a path, or NULL. */
const struct place *sync_place(const struct mirror *mirror, const char *path);

/* The same, but only if the sandbox's changes to that path come back. */
const struct place *sync_two_way_place(const struct mirror *mirror, const char *path);

void sync_note(const struct mirror *mirror, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A table that owns its paths and values. */
GHashTable *path_table_new(void);

/* Parents come first. */
void paths_sort(GPtrArray *paths);

/* A file without a name, or -1. */
int sync_temporary_file(const struct mirror *mirror, GError **error);

/* scan.c */

/* From path to struct stamp. */
GHashTable *scan_host(const struct mirror *mirror, GError **error);

/* Brings mirror->remote up to date. */
bool scan_remote(struct mirror *mirror, GError **error);

/* push.c; `host` is from scan_host */

bool push_is_needed(const struct mirror *mirror, GHashTable *host);
bool push_changes(struct mirror *mirror, GHashTable *host, GError **error);

/* pull.c */

/* Does as much as it can, and reports the first failure. Sets *touched if the host may have changed. */
bool pull_changes(struct mirror *mirror, bool *touched, GError **error);

/* settle.c: one of the sandbox's changes, made on the host. The caller acts as the place's owner. */

bool apply_removal(struct mirror *mirror, const struct place *place, const char *path, GError **error);
bool apply_directory(struct mirror *mirror, const struct place *place, const char *path, GError **error);

/* `entry` is the unpacker's current one, a file or a symlink. */
bool apply_file(struct mirror *mirror, const struct place *place, struct box_unpacker *unpacker,
		const struct box_archive_entry *entry, GError **error);
