#include "common/base/file.h"

#include "common/base/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	DEEPEST_DESCENT = 256 /* in a removal; each level holds a descriptor */
};

void box_close_fd(int *fd)
{
	int cause = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = cause;
}

int box_openat2(int directory, const char *path, int flags, mode_t mode, uint64_t resolve)
{
	struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC, .mode = mode, .resolve = resolve };
	int fd, tries = 0;

	do
		fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < 1000);
	return fd;
}

int box_open_beneath(int directory, const char *path, int flags)
{
	return box_openat2(directory, path, flags, 0, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

int box_open_directory(int parent, const char *name)
{
	return openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int box_make_directories(int root, const char *path, mode_t mode, uint64_t resolve)
{
	int fd = box_openat2(root, path, O_PATH | O_DIRECTORY, 0, resolve);

	if (fd >= 0 || errno != ENOENT)
		return fd;
	g_autofree char *parent_path = g_path_get_dirname(path);
	g_autofree char *name = g_path_get_basename(path);

	if (g_str_equal(parent_path, path))
		return -1;
	BOX_AUTO_FD int parent = box_make_directories(root, parent_path, mode, resolve);

	if (parent < 0 || (mkdirat(parent, name, mode) < 0 && errno != EEXIST))
		return -1;
	return box_openat2(root, path, O_PATH | O_DIRECTORY, 0, resolve);
}

static bool keep_private(int fd, const char *path, GError **error)
{
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return box_fail_errno(error, "cannot use the directory %s", path);
	/* A sticky directory is a shared one, such as /tmp, which must not be locked away from the others. */
	if (st.st_uid != geteuid() || (st.st_mode & S_ISVTX))
		return box_fail(error, BOX_PERMISSION_DENIED, "remove it, or choose another place",
				"the directory %s is not this user's own", path);
	if ((st.st_mode & 077) && fchmod(fd, 0700) < 0)
		return box_fail_errno(error, "cannot make the directory %s private", path);
	return true;
}

int box_open_private_directory(const char *path, GError **error)
{
	int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	BOX_AUTO_FD int fd = open(path, flags);

	if (fd < 0 && errno == ENOENT) {
		g_autofree char *parent = g_path_get_dirname(path);

		if (g_mkdir_with_parents(parent, 0755) == 0 && (mkdir(path, 0700) == 0 || errno == EEXIST))
			fd = open(path, flags);
	}
	return keep_private(fd, path, error) ? g_steal_fd(&fd) : -1;
}

int box_reopen(int path_fd, int flags)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", path_fd);

	/* Without O_NONBLOCK, a lease that a command holds would stall the open. */
	return open(path, flags | O_CLOEXEC | O_NONBLOCK);
}

char *box_path_of(int fd)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);

	return g_file_read_link(link, NULL);
}

char *box_read_link(int directory, const char *name)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(directory, name, target, sizeof(target));

	return length < 0 ? NULL : g_strndup(target, length);
}

bool box_write_all(int fd, const void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));

		if (written < 0)
			return false;
		done += written;
	}
	return true;
}

GString *box_read_all(int fd, size_t limit)
{
	g_autoptr(GString) content = g_string_sized_new(2000);

	for (;;) {
		size_t held = content->len, room = MIN(MAX(held, 2000), limit + 1 - held);

		g_string_set_size(content, held + room);
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, content->str + held, room));

		if (got < 0)
			return NULL;
		g_string_truncate(content, held + got);
		if (got == 0)
			return g_steal_pointer(&content);
		if (content->len > limit) {
			errno = EFBIG;
			return NULL;
		}
	}
}

GString *box_read_at(int directory, const char *name, size_t limit)
{
	BOX_AUTO_FD int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? NULL : box_read_all(fd, limit);
}

bool box_write_at(int directory, const char *name, const char *text)
{
	BOX_AUTO_FD int fd = openat(directory, name, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && box_write_all(fd, text, strlen(text));
}

GPtrArray *box_list_directory(int directory)
{
	BOX_AUTO_FD int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	_Alignas(struct dirent64) char batch[16384];
	ssize_t got = -1;

	while (fd >= 0 && (got = getdents64(fd, batch, sizeof(batch))) > 0) {
		for (ssize_t at = 0; at < got; at += ((struct dirent64 *)(batch + at))->d_reclen) {
			const char *name = ((struct dirent64 *)(batch + at))->d_name;

			if (!g_str_equal(name, ".") && !g_str_equal(name, ".."))
				g_ptr_array_add(names, g_strdup(name));
		}
	}
	return got < 0 ? NULL : g_steal_pointer(&names);
}

static bool remove_leaf(int directory, const char *name)
{
	return unlinkat(directory, name, 0) == 0 || errno == ENOENT ||
	       (errno == EISDIR && unlinkat(directory, name, AT_REMOVEDIR) == 0);
}

/* Opens a directory that is about to be emptied, whatever mode it was left with. */
static int open_doomed(int directory, const char *name)
{
	BOX_AUTO_FD int fd = box_open_directory(directory, name);
	struct stat st;

	if (fd >= 0 && fstat(fd, &st) == 0 && (st.st_mode & 0700) != 0700) {
		g_autofree char *same_directory = g_strdup_printf("/proc/self/fd/%d", fd);

		chmod(same_directory, 0700);
	}
	return g_steal_fd(&fd);
}

/* Removes the leaves of `directory`, and moves its other children into `top`, where `pending` lists them. */
static bool flatten(int top, int directory, GPtrArray *pending, int depth)
{
	g_autoptr(GPtrArray) names = box_list_directory(directory);

	for (guint i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];

		if (remove_leaf(directory, name))
			continue;
		if (errno != ENOTEMPTY && errno != EEXIST)
			return false;
		BOX_AUTO_FD int child = open_doomed(directory, name); /* a rename needs to write its ".." */
		g_autofree char *moved = directory == top ? g_strdup(name) : g_uuid_string_random();

		if (child < 0)
			return false;
		if (renameat(directory, name, top, moved) == 0) {
			g_ptr_array_add(pending, g_steal_pointer(&moved));
			continue;
		}
		/* On a full disk or quota `top` cannot grow, so the child is emptied where it is. */
		if ((errno != ENOSPC && errno != EDQUOT) || depth == DEEPEST_DESCENT ||
		    !flatten(top, child, pending, depth + 1) || !remove_leaf(directory, name))
			return false;
	}
	return names != NULL;
}

/* Flattening instead of descending needs three descriptors and no stack, at any depth. */
bool box_remove_tree(int directory, const char *name)
{
	if (remove_leaf(directory, name))
		return true;
	BOX_AUTO_FD int top = open_doomed(directory, name);
	g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);

	if (top < 0 || !flatten(top, top, pending, 0))
		return false;
	while (pending->len > 0) {
		g_autofree char *next = g_ptr_array_steal_index(pending, pending->len - 1);
		BOX_AUTO_FD int child = open_doomed(top, next);

		if (child < 0 || !flatten(top, child, pending, 0) || !remove_leaf(top, next))
			return false;
	}
	return remove_leaf(directory, name);
}

const char *box_path_beneath(const char *path, const char *parent)
{
	size_t length = g_str_equal(parent, "/") ? 0 : strlen(parent);

	if (strncmp(path, parent, length) != 0)
		return NULL;
	if (path[length] == '/')
		return path + length + 1;
	return path[length] ? NULL : "";
}
