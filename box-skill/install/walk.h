/* Visits what a package holds, leaving out litter. No symlink is followed. */
#pragma once

#include "common/base/error.h"

#include <sys/stat.h>

struct walk_entry {
	int fd;           /* open for reading */
	const char *path; /* from the walk's `parent` */
	struct stat st;
};

typedef bool walk_visitor(const struct walk_entry *entry, void *user, GError **error);

/* Each regular file and each directory, until a visit fails. */
bool walk_package(int parent, const char *path, walk_visitor *visit, void *user, GError **error);
