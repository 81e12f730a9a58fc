#include "box-checkpoint/store/hash.h"

#include <nettle/base16.h>

void hasher_start(struct hasher *hasher)
{
	sha256_init(&hasher->data);
	sha256_init(&hasher->holes);
	hasher->offset = 0;
}

static void pass_over(struct hasher *hasher, guint64 end)
{
	guint64 run[] = { GUINT64_TO_LE(hasher->offset), GUINT64_TO_LE(end - hasher->offset) };

	if (end > hasher->offset)
		sha256_update(&hasher->holes, sizeof(run), (const guint8 *)run);
}

void hasher_add(struct hasher *hasher, guint64 offset, const void *bytes, size_t length)
{
	pass_over(hasher, offset);
	sha256_update(&hasher->data, length, bytes);
	hasher->offset = offset + length;
}

struct hash hasher_finish(struct hasher *hasher, guint64 size)
{
	struct hash hash;

	pass_over(hasher, size);
	sha256_digest(&hasher->holes, sizeof(hash.bytes), hash.bytes);
	sha256_update(&hasher->data, sizeof(hash.bytes), hash.bytes);
	sha256_digest(&hasher->data, sizeof(hash.bytes), hash.bytes);
	return hash;
}

static bool starts_with_zero_block(const char *bytes, size_t length)
{
	return length >= HASH_BLOCK && bytes[0] == 0 && memcmp(bytes, bytes + 1, HASH_BLOCK - 1) == 0;
}

size_t hash_run_length(const char *bytes, size_t length, bool *zeros)
{
	size_t at = HASH_BLOCK;

	*zeros = starts_with_zero_block(bytes, length);
	while (at < length && starts_with_zero_block(bytes + at, length - at) == *zeros)
		at += HASH_BLOCK;
	return MIN(at, length);
}

struct hash hash_of_bytes(const char *bytes, size_t length)
{
	struct hasher hasher;
	bool zeros;

	hasher_start(&hasher);
	for (size_t at = 0, run; at < length; at += run) {
		run = hash_run_length(bytes + at, length - at, &zeros);
		if (!zeros)
			hasher_add(&hasher, at, bytes + at, run);
	}
	return hasher_finish(&hasher, length);
}

char *hash_format(const struct hash *hash, char text[HASH_TEXT_SIZE])
{
	base16_encode_update(text, sizeof(hash->bytes), hash->bytes);
	text[HASH_TEXT_SIZE - 1] = '\0';
	return text;
}

bool hash_parse(const char *text, struct hash *hash)
{
	if (strspn(text, "0123456789abcdef") != HASH_TEXT_SIZE - 1 || text[HASH_TEXT_SIZE - 1])
		return false;
	for (size_t i = 0; i < sizeof(hash->bytes); i++)
		hash->bytes[i] = g_ascii_xdigit_value(text[2 * i]) << 4 | g_ascii_xdigit_value(text[2 * i + 1]);
	return true;
}

gboolean hash_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct hash)) == 0;
}

guint hash_bucket(const void *hash)
{
	guint bucket;

	memcpy(&bucket, hash, sizeof(bucket));
	return bucket;
}
