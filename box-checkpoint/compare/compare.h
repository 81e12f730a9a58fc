/* What differs between two trees. */
#pragma once

#include "box-checkpoint/store/listing.h"

struct difference {
	const char *path, *name;
	const struct entry *before, *after; /* NULL where there is none */
	bool on_the_way;                    /* it was not asked for, and only leads to a path that was */
};

enum compare_step {
	COMPARE_FAILED, /* sets the error */
	COMPARE_ENTER,  /* go on to what is beneath it, on whichever sides it is a directory */
	COMPARE_SKIP,
};

struct comparison {
	struct store *store;
	char *const *paths; /* from compare_paths; NULL or empty for everything */
	/*
	 * Gets each name, in order, whose entries are not alike, or differ in their time or in their listing. A
	 * directory comes before what is in it. An entry that is not recorded is passed like any other.
	 */
	enum compare_step (*visit)(void *user, const struct difference *difference, GError **error);
	/* If given, follows each COMPARE_ENTER where either side is a directory, unless something has failed. */
	bool (*leave)(void *user, const struct difference *difference, GError **error);
	void *user;
};

/* A NULL root is an empty tree. A path that neither tree has fails with BOX_NOT_FOUND, before any visit. */
bool compare_trees(const struct comparison *comparison, const struct hash *before, const struct hash *after,
		   GError **error);

/*
 * Paths as typed, made relative to the workspace, which is itself "". One may also be absolute, as the host or a
 * sandbox sees it.
 */
char **compare_paths(const struct store *store, char *const *typed, GError **error);

/*
 * "added", "modified" or "deleted"; or NULL for what is not worth listing: a new time alone, what either side has not
 * recorded, and a directory that comes or goes with entries, which speak for it.
 */
const char *difference_change(const struct difference *difference);

/* {path, change}, and path_base64 if the name is not UTF-8. */
json_t *change_to_json(const char *path, const char *change);
