/*
 * The name of some contents: the SHA-256 of its 4 KiB blocks that are not all zeros, followed by the SHA-256 of the
 * offset and length of each run of the others. So a hole costs nothing to hash, and equals the zeros that it stands
 * for. A last, shorter block always counts as data. The numbers have 64 bits, and are little-endian.
 */
#pragma once

#include <glib.h>
#include <nettle/sha2.h>
#include <stdbool.h>

enum {
	HASH_BLOCK = 4096,
	HASH_TEXT_SIZE = 2 * SHA256_DIGEST_SIZE + 1,
};

struct hash {
	guint8 bytes[SHA256_DIGEST_SIZE];
};

struct hasher {
	struct sha256_ctx data, holes;
	guint64 offset; /* the end of the last data */
};

void hasher_start(struct hasher *hasher);
/* Takes blocks of data, in order. What is passed over is zeros. */
void hasher_add(struct hasher *hasher, guint64 offset, const void *bytes, size_t length);
struct hash hasher_finish(struct hasher *hasher, guint64 size);

/* The length of the run of data, or of zero blocks, that these bytes start with. They start at a block's boundary. */
size_t hash_run_length(const char *bytes, size_t length, bool *zeros);

struct hash hash_of_bytes(const char *bytes, size_t length);

/* Lower-case hexadecimal. hash_format returns `text`. */
char *hash_format(const struct hash *hash, char text[HASH_TEXT_SIZE]);
bool hash_parse(const char *text, struct hash *hash);

/* For a GHashTable whose keys are struct hash, too. */
gboolean hash_equal(const void *a, const void *b);
guint hash_bucket(const void *hash);
