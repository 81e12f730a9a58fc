#include "box-image/pull/download.h"

#include "box-image/store/layer.h"
#include "common/base/file.h"
#include "common/images/reference.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <sys/file.h>
#include <unistd.h>

enum {
	LOCK_POLL_USEC = 20000,
	READ_BYTES = 64 << 10,
};

struct partial {
	struct download *download;
	int file;
	struct sha256_ctx hash; /* of all that is in the file */
};

/* Whoever had the lock before may have removed the file. */
static int lock_file(struct registry *registry, struct store *store, struct download *download, GError **error)
{
	const char *name = box_digest_hex(download->digest);

	for (;;) {
		BOX_AUTO_FD int file = openat(store->downloads, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
		bool locked = file >= 0 && flock(file, LOCK_EX | LOCK_NB) == 0;
		struct stat st;

		if ((!locked && errno != EWOULDBLOCK) || fstat(file, &st) < 0) {
			box_fail_errno(error, "cannot save the download");
			return -1;
		}
		download->received = MIN(st.st_size, download->size);
		if (locked && st.st_nlink > 0)
			return g_steal_fd(&file);
		if (!registry_pause(registry, LOCK_POLL_USEC, error))
			return -1;
	}
}

static bool read_back(struct partial *partial, GError **error)
{
	g_autofree uint8_t *bytes = g_malloc(READ_BYTES);
	ssize_t length;

	sha256_init(&partial->hash);
	partial->download->received = 0;
	while ((length = read(partial->file, bytes, READ_BYTES)) > 0) {
		sha256_update(&partial->hash, length, bytes);
		partial->download->received += length;
	}
	return length == 0 || box_fail_errno(error, "cannot read the download");
}

static bool start_again(struct partial *partial, GError **error)
{
	sha256_init(&partial->hash);
	partial->download->received = 0;
	return (ftruncate(partial->file, 0) == 0 && lseek(partial->file, 0, SEEK_SET) == 0) ||
	       box_fail_errno(error, "cannot save the download");
}

static bool save(void *user, gint64 offset, const void *bytes, size_t length, GError **error)
{
	struct partial *partial = user;
	struct download *download = partial->download;

	if (offset != download->received && !start_again(partial, error))
		return false;
	if ((gint64)length > download->size - offset)
		return box_fail(error, BOX_CHECKSUM_MISMATCH, NULL, "the layer %s is longer than its manifest says",
				download->digest);
	if (!box_write_all(partial->file, bytes, length))
		return box_fail_errno(error, "cannot save the download");
	sha256_update(&partial->hash, length, bytes);
	download->received += (gint64)length;
	return true;
}

static bool complete(struct registry *registry, struct partial *partial, GError **error)
{
	struct download *download = partial->download;
	uint8_t sum[SHA256_DIGEST_SIZE];
	char hex[BASE16_ENCODE_LENGTH(SHA256_DIGEST_SIZE) + 1] = "";

	if (download->received < download->size &&
	    !registry_blob(registry, download->digest, download->received, save, partial, error))
		return false;
	sha256_digest(&partial->hash, sizeof(sum), sum);
	base16_encode_update(hex, sizeof(sum), sum);
	return g_str_equal(hex, box_digest_hex(download->digest)) ||
	       box_fail(error, BOX_CHECKSUM_MISMATCH, "try again; if it stays so, the registry's copy is damaged",
			"what %s sent as the layer %s has the digest sha256:%s", registry->host, download->digest, hex);
}

static bool fill(struct registry *registry, struct partial *partial, GError **error)
{
	if (!read_back(partial, error))
		return false;
	bool resumed = partial->download->received > 0;

	if (complete(registry, partial, error))
		return true;
	if (!resumed || !box_error_is(*error, BOX_CHECKSUM_MISMATCH))
		return false;
	/* The fault may be in what an earlier pull left. */
	g_clear_error(error);
	return start_again(partial, error) && complete(registry, partial, error);
}

static bool unpack(struct store *store, const struct partial *partial, GError **error)
{
	if (lseek(partial->file, 0, SEEK_SET) < 0)
		return box_fail_errno(error, "cannot read the download");
	g_autofree char *added = layer_add(store, partial->file, NULL, partial->download->diff_id, error);

	return added != NULL;
}

bool download_layer(struct registry *registry, struct store *store, struct download *download, GError **error)
{
	BOX_AUTO_FD int file = lock_file(registry, store, download, error);
	struct partial partial = { .download = download, .file = file };

	if (file < 0)
		return false;
	bool added = store_has_layer(store, download->diff_id) ||
		     (fill(registry, &partial, error) && unpack(store, &partial, error));
	bool is_worth_keeping = !added && download->received > 0 && download->received < download->size &&
				!box_error_is(*error, BOX_CHECKSUM_MISMATCH) && !box_error_is(*error, BOX_NO_SPACE);

	if (!is_worth_keeping)
		unlinkat(store->downloads, box_digest_hex(download->digest), 0);
	if (added)
		download->received = download->size;
	return added;
}
