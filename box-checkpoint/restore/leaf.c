#include "box-checkpoint/restore/leaf.h"

#include "box-checkpoint/store/object.h"
#include "common/base/file.h"
#include "common/workspace/change.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A file that this restore has written. */
struct written {
	const struct entry *entry;
	const char *path;
	ino_t inode;
	struct timespec mtime;
};

/* What is to get the name. It has no name yet, or a passing one. */
struct draft {
	int directory, fd;
	char *name;
	bool is_named;
};

static bool fail_as_changed(const char *path, GError **error)
{
	return box_fail(error, BOX_BUSY, "stop the command that changes it, and restore again",
			"%s changed during the restore, and is left as it is", path);
}

bool fail_to_restore(const char *path, GError **error)
{
	if (errno == EEXIST || errno == ENOENT || errno == ENOTEMPTY || errno == ENOTDIR || errno == EISDIR)
		return fail_as_changed(path, error);
	return box_fail_errno(error, "cannot restore %s", path);
}

static char *name_in_proc(int fd)
{
	return g_strdup_printf("/proc/self/fd/%d", fd);
}

bool set_attributes(int fd, const struct entry *entry, const struct timespec *time)
{
	g_autofree char *path = name_in_proc(fd);
	struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, time ? *time : entry->mtime };
	mode_t mode = entry->mode;
	struct stat st;

	if (fstat(fd, &st) < 0)
		return false;
	/* A program must not come to run with the rights of someone who did not own it. */
	if ((st.st_uid != entry->uid || st.st_gid != entry->gid) &&
	    fchownat(fd, "", entry->uid, entry->gid, AT_EMPTY_PATH) < 0 && !S_ISDIR(st.st_mode))
		mode &= ~(S_ISGID | (st.st_uid != entry->uid ? S_ISUID : 0));
	return (S_ISLNK(st.st_mode) || (st.st_mode & 07777) == mode || chmod(path, mode) == 0) &&
	       (!time || utimensat(AT_FDCWD, path, times, 0) == 0);
}

static bool has_saved_contents(int found, const struct stat *st, const struct entry *now)
{
	if (!S_ISREG(st->st_mode) || (guint64)st->st_size != now->size)
		return false;
	if (st->st_ino == now->inode && same_time(st->st_mtim, now->mtime) && same_time(st->st_ctim, now->ctime))
		return true;
	/* It was too new to be trusted, or this restore has removed another of its links. */
	BOX_AUTO_FD int fd = box_reopen(found, O_RDONLY);
	struct hash hash;

	return fd >= 0 && object_add_file(NULL, fd, now->size, &hash, NULL) == OBJECT_DONE &&
	       hash_equal(&hash, &now->hash);
}

/* The last thing before a name is replaced or removed: the safety save must hold what it leads to, undamaged. */
static bool check_saved(struct store *store, int directory, const char *path, const struct entry *now, GError **error)
{
	if (now->kind == ENTRY_FILE && !object_verify(store, &now->hash, error)) {
		g_prefix_error(error, "%s is left as it is, since it could not be brought back: ", path);
		return false;
	}
	BOX_AUTO_FD int found = openat(directory, now->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat st, last;

	if (found < 0 || fstat(found, &st) < 0)
		return errno == ENOENT || fail_to_restore(path, error);
	g_autofree char *target = S_ISLNK(st.st_mode) ? box_read_link(found, "") : NULL;
	bool same = now->kind == ENTRY_FILE   ? has_saved_contents(found, &st, now)
		    : now->kind == ENTRY_LINK ? g_strcmp0(target, now->target) == 0
					      : S_ISFIFO(st.st_mode);

	return (same && fstatat(directory, now->name, &last, AT_SYMLINK_NOFOLLOW) == 0 && box_same_file(&st, &last) &&
		same_time(st.st_ctim, last.st_ctim) && st.st_size == last.st_size) ||
	       fail_as_changed(path, error);
}

bool leaf_remove(struct store *store, int directory, const char *path, const struct entry *now, GError **error)
{
	return check_saved(store, directory, path, now, error) &&
	       (unlinkat(directory, now->name, 0) == 0 || errno == ENOENT || fail_to_restore(path, error));
}

GHashTable *leaf_written_new(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
}

static bool link_as(int fd, int directory, const char *name)
{
	g_autofree char *source = name_in_proc(fd);

	return linkat(AT_FDCWD, source, directory, name, AT_SYMLINK_FOLLOW) == 0;
}

int compare_times(const void *a, const void *b)
{
	const struct timespec *x = a, *y = b;

	return x->tv_sec != y->tv_sec ? (x->tv_sec > y->tv_sec) - (x->tv_sec < y->tv_sec)
				      : (int)(x->tv_nsec - y->tv_nsec);
}

/* Nanoseconds apart, in the order that they had, so that what was older than its source still is. */
static struct timespec present_time(const struct leaf_writer *writer, const struct entry *wanted)
{
	guint rank = 0;

	g_array_binary_search(writer->times, &wanted->mtime, compare_times, &rank);
	gint64 nanoseconds = writer->start.tv_nsec + (gint64)rank;

	return (struct timespec){ writer->start.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000 };
}

/* ELF or a Java class. It may have been out of date, and with the present time no build tool would make it again. */
static bool is_compiled(int fd)
{
	char magic[4];

	return pread(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
	       (memcmp(magic, "\177ELF", sizeof(magic)) == 0 || memcmp(magic, "\xca\xfe\xba\xbe", sizeof(magic)) == 0);
}

static struct timespec choose_time(const struct leaf_writer *writer, int fd, const struct entry *now,
				   const struct entry *wanted)
{
	bool keeps_time = (!now && writer->old_times) || (wanted->kind == ENTRY_FILE && is_compiled(fd));

	return keeps_time ? wanted->mtime : present_time(writer, wanted);
}

/* Names that were one file become one again. If that cannot be, each gets a copy. */
static bool draft_hard_link(struct leaf_writer *writer, struct draft *draft, const struct entry *now,
			    const struct entry *wanted)
{
	struct written *twin = g_hash_table_lookup(writer->written, &wanted->inode);

	if (!twin || !entry_alike(twin->entry, wanted) || !same_time(twin->entry->mtime, wanted->mtime))
		return false;
	BOX_AUTO_FD int fd = box_open_beneath(writer->store->workspace, twin->path, O_PATH);
	struct stat st;

	draft->is_named = fd >= 0 && fstat(fd, &st) == 0 && st.st_ino == twin->inode &&
			  same_time(st.st_mtim, twin->mtime) && link_as(fd, draft->directory, draft->name);
	/* The twin may have come back with its old time, but a name that is replaced must look new. */
	BOX_AUTO_FD int readable = draft->is_named && now ? box_reopen(fd, O_RDONLY) : -1;

	if (readable >= 0) {
		struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, choose_time(writer, readable, now, wanted) };

		if (futimens(readable, times) == 0 && fstat(readable, &st) == 0)
			twin->mtime = st.st_mtim;
	}
	return draft->is_named;
}

static void remember(struct leaf_writer *writer, int fd, const char *path, const struct entry *wanted)
{
	struct stat st;

	if (fstat(fd, &st) == 0)
		g_hash_table_insert(
			writer->written, (void *)&wanted->inode,
			g_memdup2(&(struct written){ wanted, path, st.st_ino, st.st_mtim }, sizeof(struct written)));
}

static bool open_draft(struct draft *draft, const struct entry *wanted)
{
	int directory = draft->directory;

	if (wanted->kind == ENTRY_FILE) {
		draft->fd = openat(directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
		/* Network file systems cannot make a file without a name. */
		if (draft->fd < 0 && errno == EOPNOTSUPP) {
			draft->fd = openat(directory, draft->name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
			draft->is_named = draft->fd >= 0;
		}
		return draft->fd >= 0;
	}
	bool is_link = wanted->kind == ENTRY_LINK;
	struct stat st;

	draft->is_named = (is_link ? symlinkat(wanted->target, directory, draft->name)
				   : mkfifoat(directory, draft->name, 0600)) == 0;
	draft->fd = draft->is_named ? openat(directory, draft->name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
	if (draft->fd < 0 || fstat(draft->fd, &st) < 0)
		return false;
	errno = EEXIST; /* if a command has put something else there, which must not get the owner and the mode */
	return (st.st_mode & S_IFMT) == (is_link ? S_IFLNK : S_IFIFO) && st.st_nlink == 1;
}

/* No checkpoint records extended attributes, so those of the file that is replaced must not go with it. */
static bool inherit(const struct draft *draft, const struct entry *now)
{
	if (!now || now->kind != ENTRY_FILE)
		return true;
	BOX_AUTO_FD int old =
		openat(draft->directory, now->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	return old < 0 || box_copy_attributes(old, draft->fd);
}

static bool fill_draft(struct leaf_writer *writer, struct draft *draft, const char *path, const struct entry *now,
		       const struct entry *wanted, GError **error)
{
	bool is_file = wanted->kind == ENTRY_FILE;

	if (is_file && draft_hard_link(writer, draft, now, wanted))
		return true;
	if (!open_draft(draft, wanted))
		return fail_to_restore(path, error);
	if (is_file && !object_copy_to(writer->store, &wanted->hash, draft->fd, error)) {
		g_prefix_error(error, "cannot restore %s: ", path);
		return false;
	}
	struct timespec time = choose_time(writer, draft->fd, now, wanted);

	if ((is_file && !inherit(draft, now)) || !set_attributes(draft->fd, wanted, &time))
		return fail_to_restore(path, error);
	if (entry_is_torn(wanted))
		box_warn("%s changed while it was saved, so it may not be consistent", path);
	if (is_file)
		remember(writer, draft->fd, path, wanted);
	return true;
}

static bool take_free_name(struct draft *draft, const char *name)
{
	if (!draft->is_named)
		return link_as(draft->fd, draft->directory, name);
	/* EINVAL is from a file system without that flag. */
	return renameat2(draft->directory, draft->name, draft->directory, name, RENAME_NOREPLACE) == 0 ||
	       (errno == EINVAL && linkat(draft->directory, draft->name, draft->directory, name, 0) == 0);
}

static bool publish(struct store *store, struct draft *draft, const char *path, const struct entry *now,
		    const char *name, GError **error)
{
	if (!now)
		return take_free_name(draft, name) || fail_to_restore(path, error);
	if (!draft->is_named && !link_as(draft->fd, draft->directory, draft->name))
		return fail_to_restore(path, error);
	draft->is_named = true;
	return check_saved(store, draft->directory, path, now, error) &&
	       (renameat(draft->directory, draft->name, draft->directory, name) == 0 || fail_to_restore(path, error));
}

bool leaf_write(struct leaf_writer *writer, int directory, const char *path, const struct entry *now,
		const struct entry *wanted, GError **error)
{
	g_autofree char *unique = g_uuid_string_random();
	g_autofree char *name = g_strconcat(DRAFT_PREFIX, unique, NULL);
	struct draft draft = { directory, -1, name, false };
	bool done = fill_draft(writer, &draft, path, now, wanted, error) &&
		    publish(writer->store, &draft, path, now, wanted->name, error);

	if (draft.is_named)
		unlinkat(directory, name, 0);
	box_close_fd(&draft.fd);
	return done;
}
