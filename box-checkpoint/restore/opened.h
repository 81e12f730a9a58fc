/* Notes in the store of the read-only directories that a restore has made writable, in case it is killed. */
#pragma once

#include "box-checkpoint/store/store.h"

#include <sys/stat.h>

struct opened {
	char *name;
	int fd; /* its lock says that the restore still runs */
};

/* `st` is from before the change. A note that cannot be written does not stop a restore. */
struct opened opened_note(struct store *store, const char *path, const struct stat *st);
void opened_forget(struct store *store, struct opened *note);

/* Gives the directories that killed restores left writable their modes back. */
void opened_close_abandoned(struct store *store);
