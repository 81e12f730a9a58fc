/* What a search needs of a git directory. A command may have written any of it, so it is read only within bounds. */
#pragma once

#include "box-fs/search/tracked.h"
#include "common/spec/spec.h"

enum {
	RULES_MAX_MIB = 1
};

/* The highest directory that may be read. Paths within it are "" or like "/a/b". */
struct tree_top {
	const struct box_spec *spec;
	int fd;
	char *shown, *real; /* its path in a sandbox, and on the host */
};

struct repository {
	struct tracked *tracked;
	GString *excludes; /* the text of info/exclude, or NULL */
	bool any_case, too_large;
};

/* Reads the repository whose .git is in the directory at `path`, or returns NULL. Any thread may call it. */
struct repository *repository_read(const struct tree_top *top, const char *path);
void repository_free(struct repository *repository);

/* Reads a regular file beneath a directory, by no symlink, or returns NULL. Sets *too_large if that is the cause. */
GString *read_git_file(int directory, const char *name, size_t limit_mib, bool *too_large);
