#include "box-checkpoint/diff/literal.h"

#include <stdio.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
	LINE_BYTES = 52
};

struct encoder {
	z_stream stream;
	guint8 pending[LINE_BYTES * 256];
};

/* A letter for the length, and then five digits of git's base 85 for each four bytes. */
static void print_line(const guint8 *bytes, size_t length)
{
	static const char digits[] =
		"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
	char line[2 + LINE_BYTES / 4 * 5] = { (char)(length <= 26 ? 'A' + length - 1 : 'a' + length - 27) };
	size_t used = 1;

	for (size_t at = 0; at < length; at += 4, used += 5) {
		guint32 group = 0;

		memcpy(&group, bytes + at, MIN(4, length - at));
		group = GUINT32_FROM_BE(group);
		for (int place = 4; place >= 0; place--, group /= 85)
			line[used + place] = digits[group % 85];
	}
	line[used++] = '\n';
	fwrite(line, 1, used, stdout);
}

static void encode(struct encoder *encoder, int flush)
{
	z_stream *stream = &encoder->stream;
	int status = Z_OK;

	while (status == Z_OK && (stream->avail_in || flush == Z_FINISH)) {
		if (!stream->avail_out) {
			stream->next_out = encoder->pending;
			stream->avail_out = sizeof(encoder->pending);
		}
		status = deflate(stream, flush);
		size_t ready = status == Z_OK && stream->avail_out ? 0 : sizeof(encoder->pending) - stream->avail_out;

		for (size_t at = 0; at < ready; at += LINE_BYTES)
			print_line(encoder->pending + at, MIN(LINE_BYTES, ready - at));
	}
}

static void encode_piece(void *user, const void *bytes, size_t length)
{
	struct encoder *encoder = user;

	encoder->stream.next_in = bytes;
	encoder->stream.avail_in = length;
	encode(encoder, Z_NO_FLUSH);
}

static bool print_literal(const struct version *version, GError **error)
{
	struct encoder encoder = { 0 };

	if (deflateInit(&encoder.stream, Z_BEST_SPEED) != Z_OK)
		return box_fail(error, BOX_FAILED, NULL, "there is no memory to compress with");
	printf("literal %" G_GUINT64_FORMAT "\n", version->size);
	bool whole = version_read(version, encode_piece, &encoder, error);

	if (whole)
		encode(&encoder, Z_FINISH);
	deflateEnd(&encoder.stream);
	putchar('\n');
	return whole;
}

static void hash_piece(void *user, const void *bytes, size_t length)
{
	g_checksum_update(user, bytes, (gssize)length);
}

/* git applies a binary patch only to the blob that it names. */
static char *blob_id(const struct version *version, GError **error)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);
	g_autofree char *head = g_strdup_printf("blob %" G_GUINT64_FORMAT, version->size);

	if (!version->mode)
		return g_strnfill(g_checksum_type_get_length(G_CHECKSUM_SHA1) * 2, '0');
	hash_piece(sum, head, strlen(head) + 1);
	return version_read(version, hash_piece, sum, error) ? g_strdup(g_checksum_get_string(sum)) : NULL;
}

bool print_binary_patch(const struct version *before, const struct version *after, GError **error)
{
	g_autofree char *old_id = blob_id(before, error);
	g_autofree char *new_id = old_id ? blob_id(after, error) : NULL;

	if (!new_id)
		return false;
	printf("index %s..%s\nGIT binary patch\n", old_id, new_id);
	return print_literal(after, error) && print_literal(before, error);
}
