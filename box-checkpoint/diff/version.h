/* One side of a change, as git would see it. */
#pragma once

#include "box-checkpoint/store/entry.h"
#include "box-checkpoint/store/store.h"

#include <sys/stat.h>

struct version {
	struct store *store;
	const struct entry *entry;
	guint32 mode; /* one of git's three; 0 unless there is a file or a symlink */
	guint64 size;
};

/* `entry` may be NULL. */
struct version version_of(struct store *store, const struct entry *entry);

typedef void version_sink(void *user, const void *bytes, size_t length);
bool version_read(const struct version *version, version_sink *sink, void *user, GError **error);

/* Sets *hunks as hunks_between does, unless the contents differ and one of them is binary or very large. */
bool version_hunks(const struct version *before, const struct version *after, GString **hunks, GError **error);
