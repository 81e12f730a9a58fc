/* Patterns for paths: *, ?, [classes], {braces} and ** for any number of directories. */
#pragma once

#include "common/base/error.h"

enum {
	GLOB_MAX_CHARACTERS = 1024,
	GLOB_MAX_ALTERNATIVES = 256,
};

/* A path as /workspace/a/b, and its tail below the directory where the search started. */
struct search_path {
	const char *full, *below_start;
};

typedef struct glob Glob;

/*
 * Matches what any of the patterns does. The vector ends with NULL. Each part between slashes also matches the name
 * that it spells, such as [id], and a malformed part matches only that.
 */
struct glob *box_glob_parse(const char *const *patterns, GError **error);
void box_glob_free(struct glob *glob);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Glob, box_glob_free)

/* Fails if a part was malformed. */
bool box_glob_check_sound(const struct glob *glob, GError **error);

/* A pattern matches the end of the path, unless "/" or "./" ties it to the start, or "/workspace/" to the top. */
bool box_glob_matches(const struct glob *glob, struct search_path path, bool is_directory);

/* Whether a pattern spells out this path's last name: as its own last part, or as a directory on the way. */
struct naming {
	bool as_match, as_step;
};

struct naming box_glob_naming(const struct glob *glob, struct search_path path);

/* False when nothing beneath this directory can match. */
bool box_glob_reaches_into(const struct glob *glob, struct search_path directory);
