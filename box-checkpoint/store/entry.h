/* What a checkpoint knows of one name in a directory, and the bytes that this is stored as. */
#pragma once

#include "box-checkpoint/store/hash.h"

#include <time.h>

/* These values are stored. */
enum entry_kind {
	ENTRY_FILE = 'f',
	ENTRY_DIRECTORY = 'd',
	ENTRY_LINK = 'l',
	ENTRY_FIFO = 'p',
	/* Something had this name, and neither it nor anything beneath it is recorded. */
	ENTRY_EXCLUDED = 'X',
	ENTRY_UNREADABLE = 'U',
	ENTRY_CHANGING = 'C',
	ENTRY_SPECIAL = 'S', /* a socket or a device */
	ENTRY_TOO_DEEP = 'D',
};

struct entry {
	const char *name;
	enum entry_kind kind;
	guint32 mode; /* the bits of 07777 */
	struct timespec mtime;
	const char *target; /* of a link */
	struct hash hash;   /* of a file's contents, or of a directory's listing */
	/* Of a file. The scan reads it again unless these and mtime are as they were. A zero ctime is never trusted. */
	guint64 size, inode;
	struct timespec ctime;
	guint32 uid, gid; /* for what a restore makes; a new owner alone is no change */
};

static inline bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static inline bool is_directory(const struct entry *entry)
{
	return entry && entry->kind == ENTRY_DIRECTORY;
}

/* In place of the ctime of a file that changed while it was read, whose contents may be of several moments. */
#define ENTRY_TORN ((struct timespec){ .tv_nsec = 1 })

static inline bool entry_is_torn(const struct entry *entry)
{
	return same_time(entry->ctime, ENTRY_TORN);
}

/* Why the entry is not recorded, as a word for people and for JSON; NULL if it is recorded. */
const char *entry_skip_reason(const struct entry *entry);

/* Whether kind, mode, and a file's contents or a link's target agree. Times and a directory's listing do not count. */
bool entry_alike(const struct entry *a, const struct entry *b);

void entry_encode(const struct entry *entry, GString *bytes);

/*
 * Appends to an array of struct entry, whose strings point into `bytes`. Fails unless each name is a single, proper
 * part of a path, and sorts after the one before it.
 */
bool entry_decode_all(const char *bytes, size_t length, GArray *entries);
