/*
 * Reads a stranger's zip or tar through box-unpack(8), which can open no file and is given no secret. What it reports
 * is as untrusted as the archive: the caller judges each name, counts the bytes, and does the writing.
 */
#pragma once

#include "common/base/error.h"
#include "common/workspace/unpack-record.h"

#include <sys/types.h>

typedef struct box_unpacker BoxUnpacker;

struct box_archive_entry {
	struct box_unpack_attributes attributes;
	const char *name;   /* any bytes */
	const char *target; /* of a symlink or a hard link, else NULL */
};

/* `archive` is a regular file. `charset` is that of the names, or NULL. */
struct box_unpacker *box_unpacker_start(int archive, const char *charset, GError **error);
void box_unpacker_free(struct box_unpacker *unpacker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxUnpacker, box_unpacker_free)

/* Passes over unread data. *entry lasts until the next call, and is NULL at the end of a whole archive. */
bool box_unpacker_next(struct box_unpacker *unpacker, const struct box_archive_entry **entry, GError **error);

/* Points *bytes at more of the entry's data, and returns how much: 0 at its end, and -1 on failure. */
ssize_t box_unpacker_read(struct box_unpacker *unpacker, const void **bytes, GError **error);

/*
 * For an image's layer: a tar, read from where the descriptor is, which may be a pipe. Names keep their bytes. Unless
 * `digest` is NULL, the end is reached only if the input has it.
 */
struct box_unpacker *box_unpacker_start_layer(int layer, const char *digest, GError **error);

/* After the last entry of a layer: the digest of its tar. */
char *box_unpacker_diff_id(const struct box_unpacker *unpacker);
