#include "box-langbot/rpc/transfer.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/config.h"

#include <fcntl.h>
#include <unistd.h>

#define ALPHANUMERIC G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS

enum {
	MAX_KEY = 255,
	MAX_CHUNK = 16384,
	MAX_CHUNK_TEXT = (MAX_CHUNK + 2) / 3 * 4,
	MAX_TRANSFERS = 128,
};

struct transfer {
	int fd;
	json_int_t chunks, expected_chunks, bytes;
};

static void transfer_free(void *transfer)
{
	box_close_fd(&((struct transfer *)transfer)->fd);
	g_free(transfer);
}

GHashTable *transfers_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, transfer_free);
}

static bool check_key(const char *key, GError **error)
{
	return (key && g_ascii_isalnum(*key) && strlen(key) <= MAX_KEY && !key[strspn(key, ALPHANUMERIC "._-")] &&
		!strstr(key, "..")) ||
	       box_fail(
		       error, BOX_BAD_ARGUMENT, NULL,
		       "file_key must be 1 to %d letters, digits and ._-, start with a letter or digit, and hold no ..",
		       MAX_KEY);
}

static bool begin(GHashTable *transfers, const char *key, json_int_t chunks, GError **error)
{
	g_hash_table_remove(transfers, key);
	if (g_hash_table_size(transfers) >= MAX_TRANSFERS)
		return box_fail(error, BOX_CAPACITY, NULL, "this connection already has %d unused files",
				MAX_TRANSFERS);
	int fd = open(g_get_tmp_dir(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return box_fail_errno(error, "cannot keep an upload in %s ($TMPDIR)", g_get_tmp_dir());
	struct transfer *transfer = g_new(struct transfer, 1);

	*transfer = (struct transfer){ .fd = fd, .expected_chunks = chunks };
	g_hash_table_insert(transfers, g_strdup(key), transfer);
	return true;
}

/* GLib's decoder skips what is not base64, which would quietly corrupt the file. */
static bool is_base64(const char *text, size_t length)
{
	size_t digits = strspn(text, ALPHANUMERIC "+/"), padding = strspn(text + digits, "=");

	return length % 4 == 0 && padding <= 2 && digits + padding == length;
}

static bool append(struct transfer *transfer, const json_t *chunk, GError **error)
{
	const json_t *text = json_object_get(chunk, "chunk_base64");
	gint64 limit = box_config_int("limits.max_rpc_file_bytes");
	gsize length = 0;

	if (!json_is_string(text) || !is_base64(json_string_value(text), json_string_length(text)))
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "chunk_base64 is not base64");
	g_autofree guchar *bytes =
		json_string_length(text) <= MAX_CHUNK_TEXT ? g_base64_decode(json_string_value(text), &length) : NULL;

	if (!bytes || length > MAX_CHUNK)
		return box_fail(error, BOX_TOO_LARGE, NULL, "a chunk holds at most %d bytes", MAX_CHUNK);
	transfer->bytes += (json_int_t)length;
	transfer->chunks++;
	if (MAX(transfer->bytes, box_json_int(chunk, "file_length")) > limit)
		return box_fail(error, BOX_TOO_LARGE, NULL,
				"the file is larger than box.limits.max_rpc_file_bytes, %" G_GINT64_FORMAT " bytes",
				limit);
	return box_write_all(transfer->fd, bytes, length) ||
	       box_fail_errno(error, "cannot keep an upload in %s ($TMPDIR)", g_get_tmp_dir());
}

static bool add_chunk(GHashTable *transfers, const char *key, const json_t *chunk, GError **error)
{
	json_int_t index = box_json_int(chunk, "chunk_index"), amount = box_json_int(chunk, "chunk_amount");

	if (!json_is_integer(json_object_get(chunk, "chunk_index")) || index < 0 || index >= amount)
		return box_fail(error, BOX_BAD_ARGUMENT, NULL,
				"chunk_index must be a whole number from 0 and below chunk_amount");
	if (index == 0 && !begin(transfers, key, amount, error))
		return false;
	struct transfer *transfer = g_hash_table_lookup(transfers, key);

	if (!transfer || index != transfer->chunks || amount != transfer->expected_chunks)
		return box_fail(error, BOX_BAD_ARGUMENT, "send the file again from chunk 0",
				"chunk %" JSON_INTEGER_FORMAT " of %" JSON_INTEGER_FORMAT " of %s is out of order",
				index, amount, key);
	return append(transfer, chunk, error);
}

bool transfers_add_chunk(GHashTable *transfers, const json_t *chunk, GError **error)
{
	const char *key = box_json_string(chunk, "file_key");

	if (!check_key(key, error))
		return false;
	if (add_chunk(transfers, key, chunk, error))
		return true;
	g_hash_table_remove(transfers, key);
	return false;
}

static bool check_whole(const struct transfer *transfer, const char *key, GError **error)
{
	if (!transfer)
		return box_fail(error, BOX_NOT_FOUND, "upload it again", "no file %s was sent on this connection", key);
	if (transfer->chunks < transfer->expected_chunks)
		return box_fail(error, BOX_BAD_ARGUMENT, "upload it again",
				"only %" JSON_INTEGER_FORMAT " of the %" JSON_INTEGER_FORMAT
				" chunks of %s have arrived",
				transfer->chunks, transfer->expected_chunks, key);
	return lseek(transfer->fd, 0, SEEK_SET) == 0 || box_fail_errno(error, "cannot read %s", key);
}

int transfers_take(GHashTable *transfers, const char *key, GError **error)
{
	if (!check_key(key, error))
		return -1;
	struct transfer *transfer = g_hash_table_lookup(transfers, key);
	int fd = check_whole(transfer, key, error) ? g_steal_fd(&transfer->fd) : -1;

	g_hash_table_remove(transfers, key);
	return fd;
}
