#include "box-unpack/layer.h"

#include "common/workspace/unpack-record.h"

#include <errno.h>
#include <nettle/sha2.h>
#include <unistd.h>

static struct sha256_ctx input_hash, tar_hash;
static struct archive *decompressor;

static char *digest_of(struct sha256_ctx *hash)
{
	GString *text = g_string_new("sha256:");
	uint8_t bytes[SHA256_DIGEST_SIZE];

	sha256_digest(hash, sizeof(bytes), bytes);
	for (size_t i = 0; i < sizeof(bytes); i++)
		g_string_append_printf(text, "%02x", bytes[i]);
	return g_string_free(text, FALSE);
}

static la_ssize_t read_input(struct archive *reader, void *user G_GNUC_UNUSED, const void **bytes)
{
	static uint8_t block[128 << 10];
	ssize_t got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, block, sizeof(block)));

	if (got < 0)
		archive_set_error(reader, errno, "%s", strerror(errno));
	else
		sha256_update(&input_hash, got, block);
	*bytes = block;
	return got;
}

static int open_tar(struct archive *tar, void *user G_GNUC_UNUSED)
{
	struct archive_entry *entry;

	if (archive_read_open(decompressor, NULL, NULL, read_input, NULL) == ARCHIVE_OK &&
	    archive_read_next_header(decompressor, &entry) >= ARCHIVE_OK)
		return ARCHIVE_OK;
	archive_copy_error(tar, decompressor);
	return ARCHIVE_FATAL;
}

static la_ssize_t read_tar(struct archive *tar, void *user G_GNUC_UNUSED, const void **bytes)
{
	size_t length = 0;
	la_int64_t offset = 0;

	if (archive_format(decompressor) == ARCHIVE_FORMAT_EMPTY)
		return 0;
	if (archive_read_data_block(decompressor, bytes, &length, &offset) < ARCHIVE_OK) {
		archive_copy_error(tar, decompressor);
		return -1;
	}
	if (offset > BOX_UNPACK_MAX_LAYER_BYTES) {
		archive_set_error(tar, EFBIG, "it is longer than %d GiB", (int)(BOX_UNPACK_MAX_LAYER_BYTES >> 30));
		return -1;
	}
	if (length)
		sha256_update(&tar_hash, length, *bytes);
	return (la_ssize_t)length;
}

void layer_connect(struct archive *tar, struct archive *compressed)
{
	sha256_init(&input_hash);
	sha256_init(&tar_hash);
	decompressor = compressed;
	archive_read_support_format_raw(decompressor);
	archive_read_support_format_empty(decompressor);
	archive_read_support_format_tar(tar);
	archive_read_support_format_empty(tar);
	archive_read_set_open_callback(tar, open_tar);
	archive_read_set_read_callback(tar, read_tar);
	archive_read_set_callback_data(tar, NULL);
}

char *layer_finish(struct archive *tar)
{
	const void *bytes;
	la_ssize_t got;

	do
		got = read_tar(tar, NULL, &bytes);
	while (got > 0);
	return got < 0 ? NULL : digest_of(&tar_hash);
}

bool layer_check_digest(const char *digest, GError **error)
{
	const void *bytes;

	while (read_input(decompressor, NULL, &bytes) > 0)
		continue;
	g_autofree char *actual = digest_of(&input_hash);

	if (g_str_equal(actual, digest))
		return true;
	g_clear_error(error);
	return box_fail(error, BOX_CHECKSUM_MISMATCH, "get the image again", "its bytes have the digest %s", actual);
}
