/*
 * Contents by their hash. An object is a plain file with those very bytes, and a large one has holes for
 * its blocks of zeros. One that is missing or damaged fails with BOX_CHECKSUM_MISMATCH, and marks the store as damaged.
 */
#pragma once

#include "box-checkpoint/store/hash.h"
#include "box-checkpoint/store/store.h"

/* These stage an object, unless the store has a sound one. This process can read it at once. */
bool object_add_bytes(struct store *store, const char *bytes, size_t length, struct hash *hash, GError **error);

enum object_outcome {
	OBJECT_DONE,
	OBJECT_UNREADABLE, /* the source is; errno says why, and is ENODATA if it is shorter than `size` */
	OBJECT_FAILED,     /* sets the error */
};

/* The first `size` bytes of a file. With a NULL store they are only hashed. */
enum object_outcome object_add_file(struct store *store, int fd, guint64 size, struct hash *hash, GError **error);

/* Makes what was staged a lasting part of the store. */
bool object_commit(struct store *store, GError **error);

bool object_verify(struct store *store, const struct hash *hash, GError **error);

/* A descriptor for reading, at offset 0, of an object that has just been verified; or -1. */
int object_open(struct store *store, const struct hash *hash, GError **error);

/* The whole of it, verified. Past `limit` bytes the error is BOX_TOO_LARGE. */
GString *object_read(struct store *store, const struct hash *hash, size_t limit, GError **error);

/* Fills an empty file, keeping holes. Damage shows only at the end, so the file must not have its real name yet. */
bool object_copy_to(struct store *store, const struct hash *hash, int fd, GError **error);

/* Every committed object, as an array of struct hash. */
GArray *object_list(struct store *store, GError **error);

/* The bytes of disk that a committed object takes, or 0 if it is missing. */
guint64 object_disk_size(struct store *store, const struct hash *hash);

/* Needs the exclusive lock. */
bool object_delete(struct store *store, const struct hash *hash, GError **error);
