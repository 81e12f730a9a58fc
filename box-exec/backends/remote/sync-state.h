/* What the parts of the mirror know. Every path is the absolute one in the sandbox. */
#pragma once

#include "box-exec/backends/remote/sandbox.h"
#include "box-exec/file-record.h"
#include "common/spec/spec.h"

#include <sys/stat.h>

#define MOST_BYTES ((gint64)4 << 30) /* in one transfer */
#define NANOSECONDS 1000000000L

enum {
	MOST_ENTRIES = 500000
};

/* Enough to tell that an entry has changed. All zeros: there is none. A directory has only its mode. */
struct stamp {
	mode_t mode;
	gint64 size;
	struct timespec mtime, ctime;
};

/* How an entry looked on each side when the two last agreed. */
struct baseline {
	struct stamp host, remote;
};

/* A mount, opened for one round. */
struct sync_root {
	const struct box_mount *mount;
	int fd; /* -1 if the host has nothing */
	struct stat st;
};

struct mirror {
	const struct remote_sandbox *sandbox;
	FILE *in, *out; /* LANE_FILES */
	int scratch;
	GPtrArray *mounts;      /* those that the sandbox has */
	GHashTable *agreed;     /* path to struct baseline */
	GHashTable *remote;     /* path to struct stamp, as last listed, in roots that go both ways */
	GHashTable *unreadable; /* path to the struct stamp that a host's file had when it could not be sent */
	guint64 listing_digest;
	bool is_watched; /* box-init will say when that listing is out of date */

	/* For one round. */
	GHashTable *roots;    /* target to struct sync_root */
	GHashTable *unlinked; /* the host's files of which it has removed one name of several; see apply.c */
	GString *notes;
	const GPtrArray *guards; /* see common/spec/protect.h */
};

struct stamp stamp_of(const struct stat *st);
bool stamp_equal(const struct stamp *a, const struct stamp *b);

/* These give zeros for a path that is not there. */
const struct stamp *stamp_in(GHashTable *stamps, const char *path);
const struct baseline *sync_find(const struct mirror *mirror, const char *path);

void sync_set(struct mirror *mirror, const char *path, struct stamp host, struct stamp remote);

/* The innermost root that holds a path, or NULL. */
const struct sync_root *sync_find_root(const struct mirror *mirror, const char *path);

/* The same, but only if the sandbox's changes to that path come back. */
const struct sync_root *sync_two_way_root(const struct mirror *mirror, const char *path);

void sync_note(const struct mirror *mirror, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A table that owns its paths and values. */
GHashTable *path_table_new(void);

/* Parents come first. */
void paths_sort(GPtrArray *paths);

/* A file without a name, or -1. */
int sync_temporary_file(const struct mirror *mirror, GError **error);
