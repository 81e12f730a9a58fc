/* The files and directories beneath a path, depth first and sorted by name. Symlinks and special files are left out. */
#pragma once

#include "common/base/glob.h"
#include "common/spec/spec.h"

enum {
	WALK_MAX_DEPTH = 256
};

enum walk_skip {
	SKIP_NOTHING,
	SKIP_DIRECTORIES, /* what skip.h says */
	SKIP_NAMES,       /* its fixed list covers files too, as LangBot's agents expect */
};

struct walk_options {
	const char *path;
	const struct glob *filter; /* or NULL; it must outlive the walk */
	enum walk_skip skip;
	size_t max_matches; /* 0 for no limit */
	int deadline_sec;   /* 0 for none */
	bool directory_only;
};

struct walk_entry {
	struct search_path path; /* valid until the next entry */
	bool is_directory;
	int failure; /* when set, an errno: this directory could not be listed */
};

/* Where a walk starts: a directory, or a single file. */
struct walk_start {
	int fd;
	bool is_directory;
	size_t prefix_length; /* of a full path, before its part below the start */
};

typedef struct walk Walk;

/* The spec must outlive the walk. Until that is freed, root's rights are as box_workspace_open says. */
struct walk *walk_open(const struct box_spec *spec, const struct walk_options *options, GError **error);
void walk_free(struct walk *walk);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Walk, walk_free)

bool walk_next(struct walk *walk, struct walk_entry *entry);

/* Whether it ended at max_matches or at the deadline. */
bool walk_was_cut(const struct walk *walk);

/* After the walk: fails if its filter is malformed, and names nothing as it stands either. */
bool walk_check_filter(const struct walk *walk, GError **error);

/* Says what has been skipped and how to include it with `option`, or returns NULL if nothing has. */
char *walk_describe_skipped(const struct walk *walk, const char *option);

const struct walk_start *walk_start(const struct walk *walk);

/* Opens an entry by its full path, following no symlink. Any thread may call it. */
int walk_open_entry(const struct walk_start *start, const char *full_path, int flags);

/* Whether an errno only means that the entry was removed or replaced since it was listed. */
bool walk_entry_vanished(int failure);

/* The error for an entry that could not be read. */
GError *walk_error(const char *path, int failure);
