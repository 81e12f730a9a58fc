#include "box-exec/backends/remote/apply.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

static const char *name_of(const char *path)
{
	return strrchr(path, '/') + 1;
}

static struct stamp look_at(int parent, const char *name)
{
	struct stat st;

	return fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0 ? stamp_of(&st) : (struct stamp){ 0 };
}

/*
 * Whether the host's entry is as it was agreed. The caller is about to remove such a one, which changes the ctime of
 * its other names, so that is not held against those.
 */
static bool claim_unchanged(struct mirror *mirror, int parent, const char *path)
{
	const struct stamp *agreed = &sync_find(mirror, path)->host;
	struct stat st;

	if (fstatat(parent, name_of(path), &st, AT_SYMLINK_NOFOLLOW) < 0)
		return !agreed->mode;
	g_autofree char *inode = g_strdup_printf("%jx:%jx", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
	struct stamp now = stamp_of(&st);

	if (g_hash_table_contains(mirror->unlinked, inode))
		now.ctime = agreed->ctime;
	if (!stamp_equal(&now, agreed))
		return false;
	if (!S_ISDIR(st.st_mode) && st.st_nlink > 1)
		g_hash_table_add(mirror->unlinked, g_steal_pointer(&inode));
	return true;
}

/* It keeps a setgid bit, which it may have inherited. */
static bool change_directory_mode(int parent, const char *name, mode_t mode)
{
	BOX_AUTO_FD int directory = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	return directory >= 0 && fstat(directory, &st) == 0 && fchmod(directory, mode | (st.st_mode & S_ISGID)) == 0;
}

/* A directory in which an entry is being changed. */
typedef struct parent {
	int fd;
	mode_t own_mode; /* unless 0, it is writable only for the while */
} Parent;

static void parent_close(struct parent *parent)
{
	if (parent->own_mode)
		change_directory_mode(parent->fd, ".", parent->own_mode & 07777);
	box_close_fd(&parent->fd);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Parent, parent_close)

/* A read-only directory's files can be written in place, and a command may have made it writable and then removed it.
 */
static struct parent open_parent(const struct sync_root *root, const char *path)
{
	g_autofree char *relative = g_path_get_dirname(box_path_beneath(path, root->mount->target));
	struct parent parent = { box_open_beneath(root->fd, relative, O_PATH | O_DIRECTORY), 0 };
	struct stat st;

	if (parent.fd >= 0 && !g_str_equal(relative, ".") && fstat(parent.fd, &st) == 0 && !(st.st_mode & S_IWUSR) &&
	    change_directory_mode(parent.fd, ".", (st.st_mode & 07777) | S_IWUSR))
		parent.own_mode = st.st_mode;
	return parent;
}

static bool is_missing(int cause)
{
	return cause == ENOENT || cause == ENOTDIR || cause == ELOOP;
}

/* The host may have removed or replaced a directory in which the sandbox has gone on working. */
static struct parent make_parent(struct mirror *mirror, const struct sync_root *root, const char *path, GError **error)
{
	g_autofree char *parent_path = g_path_get_dirname(path);
	struct parent parent = open_parent(root, path);

	if (parent.fd < 0 && is_missing(errno) && !g_str_equal(parent_path, root->mount->target)) {
		if (!apply_directory(mirror, root, parent_path, error))
			return parent;
		parent = open_parent(root, path);
	}
	if (parent.fd < 0)
		box_fail_errno(error, "cannot open %s", parent_path);
	return parent;
}

/* Gives the entry `from` a name beside that of `path`. */
static bool keep_aside(const struct mirror *mirror, int parent, const char *from, const char *path, const char *whose)
{
	g_autofree char *name = g_strdup_printf("%.200s" CONFLICT_SUFFIX "%08x", name_of(path), g_random_int());

	if (renameat(parent, from, parent, name) < 0)
		return false;
	sync_note(mirror, "conflict: %s changed on both sides; the %s version is %s, beside it", path, whose, name);
	return true;
}

bool apply_removal(struct mirror *mirror, const struct sync_root *root, const char *path, GError **error)
{
	g_auto(Parent) parent = open_parent(root, path);

	if (parent.fd < 0 && !is_missing(errno))
		return box_fail_errno(error, "cannot remove %s", path);
	struct stamp now = look_at(parent.fd, name_of(path));

	if (now.mode && !claim_unchanged(mirror, parent.fd, path))
		sync_note(mirror, "conflict: %s was removed in the sandbox but changed on the host, and is kept", path);
	else if (now.mode && unlinkat(parent.fd, name_of(path), S_ISDIR(now.mode) ? AT_REMOVEDIR : 0) < 0 &&
		 errno != ENOTEMPTY)
		return box_fail_errno(error, "cannot remove %s", path);
	g_hash_table_remove(mirror->agreed, path);
	return true;
}

/* Its owner keeps every right, or its content could not follow. */
bool apply_directory(struct mirror *mirror, const struct sync_root *root, const char *path, GError **error)
{
	g_auto(Parent) parent = make_parent(mirror, root, path, error);

	if (parent.fd < 0)
		return false;
	const char *name = name_of(path);
	struct stamp remote = *stamp_in(mirror->remote, path), now = look_at(parent.fd, name);
	bool unchanged = claim_unchanged(mirror, parent.fd, path), done = true;
	mode_t mode = (remote.mode & 0777) | 0700;

	if (S_ISDIR(now.mode) && !unchanged) {
		sync_set(mirror, path, (struct stamp){ 0 }, remote);
		return true;
	}
	if (now.mode && !S_ISDIR(now.mode))
		done = unchanged ? unlinkat(parent.fd, name, 0) == 0
				 : keep_aside(mirror, parent.fd, name, path, "host's");
	if (!done || (!S_ISDIR(now.mode) && mkdirat(parent.fd, name, 0700) < 0) ||
	    !change_directory_mode(parent.fd, name, mode))
		return box_fail_errno(error, "cannot make the directory %s", path);
	sync_set(mirror, path, look_at(parent.fd, name), remote);
	return true;
}

static bool write_file(int parent, const char *name, int download, off_t offset, const struct stamp *stamp)
{
	BOX_AUTO_FD int file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	for (off_t end = offset + stamp->size; file >= 0 && offset < end;)
		if (sendfile(file, download, &offset, end - offset) <= 0)
			return false;
	return file >= 0 && fchmod(file, stamp->mode & 0777) == 0 &&
	       futimens(file, (struct timespec[]){ stamp->mtime, stamp->mtime }) == 0;
}

static bool write_link(int parent, const char *name, int download, off_t offset, const struct stamp *stamp)
{
	char target[PATH_MAX] = "";

	errno = ENAMETOOLONG;
	return stamp->size < PATH_MAX && pread(download, target, stamp->size, offset) == stamp->size &&
	       symlinkat(target, parent, name) == 0;
}

static bool have_same_content(int parent, const char *one, const char *other)
{
	BOX_AUTO_FD int a = openat(parent, one, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	BOX_AUTO_FD int b = openat(parent, other, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char chunks[2][16 << 10];

	while (a >= 0 && b >= 0) {
		ssize_t got = read(a, chunks[0], sizeof(*chunks));

		if (got < 0 || read(b, chunks[1], sizeof(*chunks)) != got || memcmp(chunks[0], chunks[1], got) != 0)
			break;
		if (got == 0)
			return true;
	}
	return false;
}

/* Where the host's version keeps the name, it is recorded as unsent. */
static bool put_in_place(struct mirror *mirror, int parent, const char *temporary, const char *path)
{
	const char *name = name_of(path);
	struct stamp now = look_at(parent, name), agreed = sync_find(mirror, path)->host;
	bool replaceable = !now.mode || (claim_unchanged(mirror, parent, path) &&
					 (!S_ISDIR(now.mode) || unlinkat(parent, name, AT_REMOVEDIR) == 0));
	bool done;

	if (replaceable)
		done = renameat(parent, temporary, parent, name) == 0;
	else if (S_ISREG(now.mode) && have_same_content(parent, temporary, name))
		done = unlinkat(parent, temporary, 0) == 0;
	else
		done = keep_aside(mirror, parent, temporary, path, "sandbox's");
	if (!done)
		return false;
	if (!now.mode && agreed.mode)
		sync_note(mirror, "conflict: %s was removed on the host but changed in the sandbox, and is kept", path);
	sync_set(mirror, path, replaceable ? look_at(parent, name) : (struct stamp){ 0 },
		 *stamp_in(mirror->remote, path));
	return true;
}

bool apply_file(struct mirror *mirror, const struct sync_root *root, const char *path, int download, off_t offset,
		GError **error)
{
	const struct stamp *stamp = stamp_in(mirror->remote, path);
	g_auto(Parent) parent = make_parent(mirror, root, path, error);
	g_autofree char *temporary = g_strdup_printf(".box-%08x%08x", g_random_int(), g_random_int());

	if (parent.fd < 0)
		return false;
	bool made = (S_ISLNK(stamp->mode) ? write_link : write_file)(parent.fd, temporary, download, offset, stamp);

	if (made && put_in_place(mirror, parent.fd, temporary, path))
		return true;
	box_fail_errno(error, "cannot write %s", path);
	unlinkat(parent.fd, temporary, 0);
	return false;
}
