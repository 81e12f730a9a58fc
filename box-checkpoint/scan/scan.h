/* The workspace as it is now, as a tree of staged objects. It follows no link, and writes nothing in the workspace. */
#pragma once

#include "box-checkpoint/store/record.h"

struct scan_options {
	char *const *excludes; /* globs, or NULL; what they match becomes ENTRY_EXCLUDED */
	bool hash_only;        /* listings can be read afterwards, but the contents of new files cannot */
};

typedef struct scan {
	struct hash root;
	guint32 mode; /* of the workspace itself */
	guint64 files, bytes;
	json_t *skipped;       /* [{path, reason}] for what could not be recorded, by path, without what was excluded */
	json_t *changing;      /* the paths of files that are recorded although they changed while they were read */
	struct record *latest; /* the checkpoint that spared it reading unchanged files, or NULL */
	struct hash known_root; /* from scan_known_root, if there is a latest */
	bool changed;           /* since `latest`; a directory's time alone is no change */
	bool restamped;         /* a file has another inode or ctime */
	bool reread;            /* the store was marked as damaged, so every file was read */
} Scan;

/* Root reads the workspace with its owner's rights. */
struct scan *scan_workspace(struct store *store, const struct scan_options *options, GError **error);
void scan_free(struct scan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scan, scan_free)

/*
 * Makes a checkpoint of a scan without hash_only. `label` has its kind, its message and the scan's excludes. An
 * automatic one that would repeat the latest is not made: that one is returned, and *created, which may be NULL, is
 * false.
 */
struct record *scan_save(struct store *store, const struct scan *scan, const struct record *label, bool *created,
			 GError **error);

/* The latest checkpoint's tree, with the newest inodes and ctimes that scan_save has seen. */
struct hash scan_known_root(struct store *store, const struct record *latest);
