#include "box-exec/backends/docker/copy.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	DEEPEST = 100,
	CHUNK = 1 << 30
};

/* These return false with the cause in errno. */
static bool mirror_entry(int from, const char *source, int to, const char *name, int depth);

static bool is_earlier(struct timespec a, struct timespec b)
{
	return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

/* A change within the clock tick of the copy has the same ctime, and so does not count as earlier. */
static bool is_current(const struct stat *source, const struct stat *copy)
{
	return source->st_size == copy->st_size && is_earlier(source->st_ctim, copy->st_ctim) &&
	       !is_earlier(source->st_mtim, copy->st_mtim) && !is_earlier(copy->st_mtim, source->st_mtim);
}

static bool copy_file(int from, const char *source, int to, const char *name, const struct stat *st)
{
	BOX_AUTO_FD int input = openat(from, source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	BOX_AUTO_FD int output = input < 0 ? -1 : openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ssize_t sent = output < 0 ? -1 : 1;

	while (sent > 0)
		sent = sendfile(output, input, NULL, CHUNK);
	return sent == 0 && fchmod(output, st->st_mode & S_IXUSR ? 0755 : 0644) == 0 &&
	       futimens(output, (struct timespec[]){ st->st_atim, st->st_mtim }) == 0;
}

static bool copy_link(int from, const char *source, int to, const char *name, const struct stat *st)
{
	char target[PATH_MAX] = "";

	return readlinkat(from, source, target, sizeof(target) - 1) >= 0 && symlinkat(target, to, name) == 0 &&
	       utimensat(to, name, (struct timespec[]){ st->st_atim, st->st_mtim }, AT_SYMLINK_NOFOLLOW) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): DEEPEST bounds it */
static bool mirror_directory(int from, const char *source, int to, const char *name, int depth)
{
	if (mkdirat(to, name, 0755) < 0 && errno != EEXIST)
		return false;
	BOX_AUTO_FD int original = openat(from, source, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	BOX_AUTO_FD int copy = original < 0 ? -1 : openat(to, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	g_autoptr(GPtrArray) wanted = copy < 0 ? NULL : box_list_directory(original);
	g_autoptr(GPtrArray) present = wanted ? box_list_directory(copy) : NULL;
	struct stat st;

	if (!present)
		return false;
	for (guint i = 0; i < present->len; i++)
		if (fstatat(original, present->pdata[i], &st, AT_SYMLINK_NOFOLLOW) < 0)
			box_remove_tree(copy, present->pdata[i]);
	for (guint i = 0; i < wanted->len; i++)
		if (!mirror_entry(original, wanted->pdata[i], copy, wanted->pdata[i], depth + 1))
			return false;
	return true;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool mirror_entry(int from, const char *source, int to, const char *name, int depth)
{
	struct stat st = { 0 }, copy = { 0 };
	bool made = true;

	errno = ELOOP;
	if (depth > DEEPEST || (fstatat(from, source, &st, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT))
		return false;
	if (fstatat(to, name, &copy, AT_SYMLINK_NOFOLLOW) == 0) {
		bool same_type = (st.st_mode & S_IFMT) == (copy.st_mode & S_IFMT);

		if (same_type && !S_ISDIR(st.st_mode) && is_current(&st, &copy))
			return true;
		if (!(same_type && S_ISDIR(st.st_mode)) && !box_remove_tree(to, name))
			return false;
	}
	if (S_ISDIR(st.st_mode))
		made = mirror_directory(from, source, to, name, depth);
	else if (S_ISREG(st.st_mode))
		made = copy_file(from, source, to, name, &st);
	else if (S_ISLNK(st.st_mode))
		made = copy_link(from, source, to, name, &st);
	/* What has just gone is removed the next time. What this user may not read, no command could. */
	return made || errno == ENOENT || errno == EACCES;
}

bool mirror(const char *source, int to, const char *name, GError **error)
{
	g_autofree char *parent_path = g_path_get_dirname(source), *base = g_path_get_basename(source);
	BOX_AUTO_FD int parent = box_openat2(AT_FDCWD, parent_path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);

	if (parent < 0 && errno == ENOENT) {
		box_remove_tree(to, name);
		return true;
	}
	return (parent >= 0 && mirror_entry(parent, base, to, name, 0)) ||
	       box_fail_errno(error, "cannot copy %s for the container", source);
}
