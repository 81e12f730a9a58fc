#include "box-checkpoint/scan/examine.h"

#include "box-checkpoint/store/object.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
	TRIES = 3,
	MAX_TICK_US = 20000,
	COARSEST_STAMP_US = 2000000, /* FAT's */
};

bool examine_failure(struct entry *entry, GError **error)
{
	if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
		return box_fail_errno(error, "cannot read %s", entry->name);
	bool changed = errno == ENOENT || errno == ELOOP || errno == ENOTDIR || errno == ENODATA || errno == EAGAIN;

	*entry = (struct entry){ .name = entry->name, .kind = changed ? ENTRY_CHANGING : ENTRY_UNREADABLE };
	return true;
}

static gint64 microseconds_until(struct timespec time, clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (CLAMP(time.tv_sec, now.tv_sec - 10, now.tv_sec + 10) - now.tv_sec) * G_USEC_PER_SEC +
	       (time.tv_nsec - now.tv_nsec) / 1000;
}

/*
 * Whether any later change will get another ctime. One within the same tick of the kernel's clock would not, so that
 * tick is waited out. A file system that counts whole seconds, or whose clock is ahead, is not waited for.
 */
static bool outlast(struct timespec ctime)
{
	if (ctime.tv_nsec == 0)
		return microseconds_until(ctime, CLOCK_REALTIME_COARSE) < -COARSEST_STAMP_US;
	while (microseconds_until(ctime, CLOCK_REALTIME_COARSE) >= 0) {
		/* The precise clock tells a time that is ahead from a tick that is late, as in a busy VM. */
		if (microseconds_until(ctime, CLOCK_REALTIME) >= MAX_TICK_US)
			return false;
		g_usleep(1000);
	}
	return true;
}

static bool describes(const struct entry *entry, const struct stat *st)
{
	return entry->kind == ENTRY_FILE && entry->size == (guint64)st->st_size && entry->inode == st->st_ino &&
	       same_time(entry->mtime, st->st_mtim) && same_time(entry->ctime, st->st_ctim);
}

static void describe(struct entry *entry, const struct stat *st)
{
	*entry = (struct entry){ .name = entry->name, .mode = st->st_mode & 07777, .mtime = st->st_mtim };
	entry->uid = st->st_uid;
	entry->gid = st->st_gid;
	if (S_ISREG(st->st_mode)) {
		entry->kind = ENTRY_FILE;
		entry->size = st->st_size;
		entry->inode = st->st_ino;
		entry->ctime = st->st_ctim;
	} else if (S_ISDIR(st->st_mode)) {
		entry->kind = ENTRY_DIRECTORY;
	} else if (S_ISLNK(st->st_mode)) {
		entry->kind = ENTRY_LINK;
	} else if (S_ISFIFO(st->st_mode)) {
		entry->kind = ENTRY_FIFO;
	} else {
		*entry = (struct entry){ .name = entry->name, .kind = ENTRY_SPECIAL };
	}
}

/* The name may be a FIFO by now. Only a file's owner may ask to leave its atime alone. */
static int open_file(int directory, const char *name)
{
	int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	int fd = openat(directory, name, flags | O_NOATIME);

	return fd < 0 && errno == EPERM ? openat(directory, name, flags) : fd;
}

static bool still_describes(const struct entry *entry, int fd)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return false;
	errno = EAGAIN;
	return describes(entry, &st);
}

/*
 * Whether a later write through a memory map will get another ctime. It does only if its page is clean, which this
 * makes every page. tmpfs has no clean pages, and overlayfs passes on no other request to write them than a sync.
 */
static bool expose_mapped_writes(int fd)
{
	struct statfs volume;

	if (fstatfs(fd, &volume) < 0 || volume.f_type == TMPFS_MAGIC)
		return false;
	if (volume.f_type == OVERLAYFS_SUPER_MAGIC)
		return fdatasync(fd) == 0;
	return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) == 0;
}

/* A file whose times could not be trusted has seldom changed, so it is hashed before it is copied. */
static bool proves_unchanged(int fd, struct entry *entry, const struct entry *before)
{
	return before && before->kind == ENTRY_FILE && !before->ctime.tv_sec && before->size == entry->size &&
	       same_time(before->mtime, entry->mtime) &&
	       object_add_file(NULL, fd, entry->size, &entry->hash, NULL) == OBJECT_DONE &&
	       hash_equal(&entry->hash, &before->hash);
}

static bool read_file(struct store *store, int directory, struct entry *entry, const struct entry *before,
		      GError **error)
{
	bool trusted = outlast(entry->ctime);
	BOX_AUTO_FD int fd = open_file(directory, entry->name);

	if (fd < 0 || !still_describes(entry, fd))
		return examine_failure(entry, error);
	/* A write sets the times before it copies. This takes the inode's lock, and so waits for one under way. */
	lseek(fd, 0, SEEK_DATA);
	trusted = trusted && expose_mapped_writes(fd);
	enum object_outcome outcome = proves_unchanged(fd, entry, before)
					      ? OBJECT_DONE
					      : object_add_file(store, fd, entry->size, &entry->hash, error);

	if (outcome == OBJECT_FAILED)
		return false;
	if (outcome == OBJECT_UNREADABLE || !still_describes(entry, fd))
		return examine_failure(entry, error);
	if (!trusted)
		entry->ctime = (struct timespec){ 0 };
	return true;
}

/* For a file that does not hold still, such as a busy log. Any read of it is worth more than none. */
static bool read_regardless(struct store *store, int directory, struct entry *entry, GError **error)
{
	BOX_AUTO_FD int fd = open_file(directory, entry->name);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return true;
	describe(entry, &st);
	entry->ctime = ENTRY_TORN;
	enum object_outcome outcome = object_add_file(store, fd, entry->size, &entry->hash, error);

	return outcome == OBJECT_UNREADABLE ? examine_failure(entry, error) : outcome == OBJECT_DONE;
}

static bool examine_once(struct store *store, int directory, struct entry *entry, const struct entry *before,
			 GError **error)
{
	struct stat st;

	entry->kind = ENTRY_GONE;
	if (fstatat(directory, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT || examine_failure(entry, error);
	describe(entry, &st);
	if (entry->kind == ENTRY_LINK && !(entry->target = box_read_link(directory, entry->name))) {
		errno = errno == EINVAL ? EAGAIN : errno;
		return examine_failure(entry, error);
	}
	if (entry->kind != ENTRY_FILE)
		return true;
	if (!before || !before->ctime.tv_sec || !describes(before, &st))
		return read_file(store, directory, entry, before, error);
	entry->hash = before->hash;
	return true;
}

bool examine(struct store *store, int directory, struct entry *entry, const struct entry *before, GError **error)
{
	/* Each try may store a copy, so a file that is known to be busy gets only one. */
	int tries = before && entry_is_torn(before) ? 1 : TRIES;

	for (int try = 0; try < tries && (try == 0 || entry->kind == ENTRY_CHANGING); try++)
		if (!examine_once(store, directory, entry, before, error))
			return false;
	/* This fails only if the file is cut short or replaced just then. */
	for (int try = 0; try < TRIES && entry->kind == ENTRY_CHANGING; try++)
		if (!read_regardless(store, directory, entry, error))
			return false;
	return true;
}
