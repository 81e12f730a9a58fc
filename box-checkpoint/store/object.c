#include "box-checkpoint/store/object.h"

#include "box-checkpoint/store/copy.h"
#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/base/sync.h"
#include "common/base/token.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
	FANOUT = 256,
	/* Past so many objects, one sync of the file system is quicker, though it waits for others' writes too. */
	MAX_SYNCED_SINGLY = 256,
};

struct place {
	char staged[HASH_TEXT_SIZE], shard[3], committed[HASH_TEXT_SIZE + 1];
};

static struct place place_of(const struct hash *hash)
{
	struct place place;

	g_strlcpy(place.shard, hash_format(hash, place.staged), sizeof(place.shard));
	g_snprintf(place.committed, sizeof(place.committed), "%s/%s", place.shard, place.staged + 2);
	return place;
}

static bool fail_to_write(const struct store *store, GError **error)
{
	return box_fail_errno(error, "cannot write in %s", store->path);
}

static bool is_staged(struct store *store, const struct hash *hash)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->mutex);

	return locker && g_hash_table_contains(store->staged, hash);
}

static int open_unchecked(struct store *store, const struct hash *hash, struct stat *st)
{
	g_auto(BoxRights) rights = { 0 };
	struct place place = place_of(hash);

	box_act_as_self(&rights);
	BOX_AUTO_FD int fd = is_staged(store, hash) ? openat(store->staging, place.staged, O_RDONLY | O_CLOEXEC)
						    : openat(store->objects, place.committed, O_RDONLY | O_CLOEXEC);

	return fd >= 0 && fstat(fd, st) == 0 ? g_steal_fd(&fd) : -1;
}

/* errno is the cause, or 0 for a wrong hash. */
static bool fail_to_read(struct store *store, const struct hash *hash, GError **error)
{
	const char *state = errno == ENOENT ? "missing" : "damaged";
	char text[HASH_TEXT_SIZE];

	hash_format(hash, text);
	if (errno && errno != ENOENT && errno != EIO && errno != ENODATA)
		return box_fail_errno(error, "cannot read the object %s in %s", text, store->path);
	store_mark_damaged(store, true);
	return box_fail(error, BOX_CHECKSUM_MISMATCH, "run box checkpoint verify", "the object %s is %s", text, state);
}

static bool check_hash(const struct hash *found, const struct hash *wanted)
{
	errno = 0;
	return hash_equal(found, wanted);
}

/* Copies to `to`, unless that is -1. Returns the object's descriptor. */
static int open_and_copy(struct store *store, const struct hash *hash, int to, GError **error)
{
	struct stat st;
	struct hash found;
	BOX_AUTO_FD int fd = open_unchecked(store, hash, &st);
	enum copy_outcome outcome = fd < 0 ? COPY_READ_FAILED : copy_file(fd, st.st_size, to, &found);

	if (outcome == COPY_DONE && check_hash(&found, hash) && lseek(fd, 0, SEEK_SET) == 0)
		return g_steal_fd(&fd);
	if (outcome == COPY_WRITE_FAILED)
		box_fail_errno(error, "cannot write the file");
	else
		fail_to_read(store, hash, error);
	return -1;
}

int object_open(struct store *store, const struct hash *hash, GError **error)
{
	return open_and_copy(store, hash, -1, error);
}

bool object_copy_to(struct store *store, const struct hash *hash, int fd, GError **error)
{
	BOX_AUTO_FD int object = open_and_copy(store, hash, fd, error);

	return object >= 0;
}

bool object_verify(struct store *store, const struct hash *hash, GError **error)
{
	return object_copy_to(store, hash, -1, error);
}

GString *object_read(struct store *store, const struct hash *hash, size_t limit, GError **error)
{
	struct stat st;
	BOX_AUTO_FD int fd = open_unchecked(store, hash, &st);

	if (fd >= 0 && (guint64)st.st_size > limit) {
		box_fail(error, BOX_TOO_LARGE, NULL, "the stored contents are longer than %zu bytes", limit);
		return NULL;
	}
	g_autoptr(GString) bytes = g_string_set_size(g_string_new(NULL), fd < 0 ? 0 : st.st_size);

	if (fd >= 0 && copy_read(fd, bytes->str, bytes->len, 0)) {
		struct hash found = hash_of_bytes(bytes->str, bytes->len);

		if (check_hash(&found, hash))
			return g_steal_pointer(&bytes);
	}
	fail_to_read(store, hash, error);
	return NULL;
}

/* A damaged object does not count, so the new one replaces it. */
static bool is_stored(struct store *store, const struct hash *hash)
{
	return is_staged(store, hash) || (faccessat(store->objects, place_of(hash).committed, F_OK, AT_EACCESS) == 0 &&
					  object_verify(store, hash, NULL));
}

static int create(struct store *store, const char *name, GError **error)
{
	int staging = store_staging(store, error);
	int fd = staging < 0 ? -1 : openat(staging, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (staging >= 0 && fd < 0)
		fail_to_write(store, error);
	return fd;
}

static bool note_staged(struct store *store, int fd, const struct hash *hash, GError **error)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return fail_to_write(store, error);
	g_mutex_lock(&store->mutex);
	if (g_hash_table_add(store->staged, g_memdup2(hash, sizeof(*hash))))
		store->staged_bytes += (guint64)st.st_blocks * 512;
	bool is_early = g_hash_table_size(store->staged) <= MAX_SYNCED_SINGLY;

	g_mutex_unlock(&store->mutex);
	/* The disk works meanwhile, and the first fsync then serves for all. */
	if (is_early || st.st_size > COPY_BUFFER)
		sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	return true;
}

/* Two threads that add the same bytes write them to the same places in one file. */
bool object_add_bytes(struct store *store, const char *bytes, size_t length, struct hash *hash, GError **error)
{
	g_auto(BoxRights) rights = { 0 };

	*hash = hash_of_bytes(bytes, length);
	box_act_as_self(&rights);
	if (is_stored(store, hash))
		return true;
	BOX_AUTO_FD int fd = create(store, place_of(hash).staged, error);

	return fd >= 0 && (box_write_all(fd, bytes, length) || fail_to_write(store, error)) &&
	       note_staged(store, fd, hash, error);
}

/* Its name is known only once it is copied. */
static enum object_outcome add_large_file(struct store *store, int from, guint64 size, struct hash *hash,
					  GError **error)
{
	g_autofree char *name = box_token_new();
	g_auto(BoxRights) rights = { 0 };

	box_act_as_self(&rights);
	BOX_AUTO_FD int fd = create(store, name, error);

	if (fd < 0)
		return OBJECT_FAILED;
	enum copy_outcome outcome = copy_file(from, size, fd, hash);

	if (outcome == COPY_READ_FAILED || (outcome == COPY_DONE && is_stored(store, hash))) {
		int cause = errno;

		unlinkat(store->staging, name, 0);
		errno = cause;
		return outcome == COPY_DONE ? OBJECT_DONE : OBJECT_UNREADABLE;
	}
	if (outcome == COPY_DONE && renameat(store->staging, name, store->staging, place_of(hash).staged) == 0)
		return note_staged(store, fd, hash, error) ? OBJECT_DONE : OBJECT_FAILED;
	fail_to_write(store, error);
	return OBJECT_FAILED;
}

enum object_outcome object_add_file(struct store *store, int fd, guint64 size, struct hash *hash, GError **error)
{
	if (!store)
		return copy_file(fd, size, -1, hash) == COPY_DONE ? OBJECT_DONE : OBJECT_UNREADABLE;
	if (size > COPY_BUFFER)
		return add_large_file(store, fd, size, hash, error);
	g_autofree char *bytes = g_malloc(size + 1);

	if (!copy_read(fd, bytes, size, 0))
		return OBJECT_UNREADABLE;
	return object_add_bytes(store, bytes, size, hash, error) ? OBJECT_DONE : OBJECT_FAILED;
}

static bool sync_name(int directory, const char *name)
{
	BOX_AUTO_FD int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);

	return fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);
}

static bool sync_staged(struct store *store, const struct hash *hash)
{
	return sync_name(store->staging, place_of(hash).staged);
}

static bool publish(struct store *store, const struct hash *hash)
{
	struct place place = place_of(hash);

	return renameat(store->staging, place.staged, store->objects, place.committed) == 0 ||
	       (errno == ENOENT && (mkdirat(store->objects, place.shard, 0700) == 0 || errno == EEXIST) &&
		renameat(store->staging, place.staged, store->objects, place.committed) == 0);
}

static bool sync_published(struct store *store, const struct hash *hash)
{
	return sync_name(store->objects, place_of(hash).shard);
}

static bool for_each_staged(struct store *store, bool (*step)(struct store *, const struct hash *))
{
	GHashTableIter iter;
	void *hash;

	g_hash_table_iter_init(&iter, store->staged);
	while (g_hash_table_iter_next(&iter, &hash, NULL))
		if (!step(store, hash))
			return false;
	return true;
}

bool object_commit(struct store *store, GError **error)
{
	bool singly = g_hash_table_size(store->staged) <= MAX_SYNCED_SINGLY;
	g_auto(BoxRights) rights = { 0 };

	box_act_as_self(&rights);
	if (!(singly ? for_each_staged(store, sync_staged) : syncfs(store->root) == 0) ||
	    !for_each_staged(store, publish) ||
	    !(singly ? for_each_staged(store, sync_published) && box_sync_directory(store->objects)
		     : syncfs(store->root) == 0))
		return fail_to_write(store, error);
	g_hash_table_remove_all(store->staged);
	store->staged_bytes = 0;
	return true;
}

GArray *object_list(struct store *store, GError **error)
{
	g_autoptr(GArray) hashes = g_array_new(FALSE, FALSE, sizeof(struct hash));

	for (int i = 0; i < FANOUT; i++) {
		g_autofree char *shard = g_strdup_printf("%02x", i);
		BOX_AUTO_FD int fd = box_open_directory(store->objects, shard);
		g_autoptr(GPtrArray) names = fd < 0 ? NULL : box_list_directory(fd);

		if (!names && errno != ENOENT) {
			box_fail_errno(error, "cannot list %s/" STORE_OBJECTS "/%s", store->path, shard);
			return NULL;
		}
		for (guint k = 0; names && k < names->len; k++) {
			g_autofree char *text = g_strconcat(shard, names->pdata[k], NULL);
			struct hash hash;

			if (hash_parse(text, &hash))
				g_array_append_val(hashes, hash);
		}
	}
	return g_steal_pointer(&hashes);
}

guint64 object_disk_size(struct store *store, const struct hash *hash)
{
	struct stat st;

	return fstatat(store->objects, place_of(hash).committed, &st, 0) == 0 ? (guint64)st.st_blocks * 512 : 0;
}

bool object_delete(struct store *store, const struct hash *hash, GError **error)
{
	struct place place = place_of(hash);

	return unlinkat(store->objects, place.committed, 0) == 0 || errno == ENOENT ||
	       box_fail_errno(error, "cannot remove the object %s in %s", place.staged, store->path);
}
