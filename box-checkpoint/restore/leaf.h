/* Restoring one name that is no directory. Nothing is changed in place, since a hard link may lead outside. */
#pragma once

#include "box-checkpoint/restore/plan.h"

struct leaf_writer {
	struct store *store;
	bool old_times;      /* what was deleted comes back with the time that it had */
	GHashTable *written; /* for hard links; made by leaf_written_new */
	GArray *times;       /* the saved time of each thing that is to be restored, sorted by compare_times */
	struct timespec start;
};

int compare_times(const void *a, const void *b);

GHashTable *leaf_written_new(void);

/* Both fail with BOX_BUSY, and change nothing, unless the name is still as `now` says. NULL says that it is free. */
bool leaf_remove(struct store *store, int directory, const char *path, const struct entry *now, GError **error);
bool leaf_write(struct leaf_writer *writer, int directory, const char *path, const struct entry *now,
		const struct entry *wanted, GError **error);

/* Gives what a descriptor holds, even an O_PATH one, the entry's owner if that is allowed, its mode, and any time. */
bool set_attributes(int fd, const struct entry *entry, const struct timespec *time);

/* For a call that failed: errno says whether another process was the cause. Returns false. */
bool fail_to_restore(const char *path, GError **error);
