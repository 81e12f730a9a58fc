#include "box-exec/backends/docker/copy.h"

#include "common/base/file.h"
#include "common/base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	CHUNK = 1 << 30
};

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

/* These return false with the cause in errno. */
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
	g_autofree char *target = box_read_link(from, source);

	return target && symlinkat(target, to, name) == 0 &&
	       utimensat(to, name, (struct timespec[]){ st->st_atim, st->st_mtim }, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The copy's directory that stands for the one that the walk is in. */
struct place {
	int fd;
	guint depth;
};

/* Enters the directory and its copy, from which it removes what the original has lost. */
static bool enter_directory(struct box_walk *walk, struct place *to, const char *name)
{
	if (mkdirat(to->fd, name, 0755) < 0 && errno != EEXIST)
		return false;
	BOX_AUTO_FD int copy = box_open_directory(to->fd, name);
	g_autoptr(GPtrArray) present = copy < 0 ? NULL : box_list_directory(copy);
	int original = present ? box_open_directory(walk->directory, walk->name) : -1;
	struct stat st;

	if (original < 0 || !box_walk_enter_fd(walk, original))
		return false;
	for (guint i = 0; i < present->len; i++)
		if (fstatat(original, present->pdata[i], &st, AT_SYMLINK_NOFOLLOW) < 0)
			box_remove_tree(copy, present->pdata[i]);
	close(to->fd);
	*to = (struct place){ g_steal_fd(&copy), to->depth + 1 };
	return true;
}

static bool mirror_entry(struct box_walk *walk, struct place *to, const char *name)
{
	const struct stat *st = &walk->st;
	struct stat copy;
	bool made = true;

	if (fstatat(to->fd, name, &copy, AT_SYMLINK_NOFOLLOW) == 0) {
		bool same_type = (st->st_mode & S_IFMT) == (copy.st_mode & S_IFMT);

		if (same_type && !S_ISDIR(st->st_mode) && is_current(st, &copy))
			return true;
		if (!(same_type && S_ISDIR(st->st_mode)) && !box_remove_tree(to->fd, name))
			return false;
	}
	if (S_ISDIR(st->st_mode))
		made = enter_directory(walk, to, name);
	else if (S_ISREG(st->st_mode))
		made = copy_file(walk->directory, walk->name, to->fd, name, st);
	else if (S_ISLNK(st->st_mode))
		made = copy_link(walk->directory, walk->name, to->fd, name, st);
	/* What has just gone is removed the next time. What this user may not read, no command could. */
	return made || errno == ENOENT || errno == EACCES;
}

/* Nothing else moves the copy's directories, so ".." leads back. */
static bool climb(struct place *to, guint depth)
{
	for (; to->fd >= 0 && to->depth > depth; to->depth--) {
		BOX_AUTO_FD int inner = to->fd;

		to->fd = box_open_directory(inner, "..");
	}
	return to->fd >= 0;
}

static bool mirror_tree(int from, const char *source, int to, const char *name)
{
	g_auto(BoxWalk) walk = { 0 };
	struct stat destination;
	bool ok;

	if (fstat(to, &destination) < 0)
		return false;
	struct place place = { box_open_directory(to, "."), 0 };

	box_walk_start(&walk, from, source, "");
	do {
		/* The copy of a source that holds the copy would be endless. */
		errno = box_same_file(&walk.st, &destination) ? ELOOP : walk.failure;
		ok = (errno == 0 || errno == ENOENT) && climb(&place, walk.depth) &&
		     mirror_entry(&walk, &place, walk.depth > 0 ? walk.name : name);
	} while (ok && box_walk_next(&walk));
	box_close_fd(&place.fd);
	return ok;
}

bool mirror(const char *source, int to, const char *name, GError **error)
{
	g_autofree char *parent_path = g_path_get_dirname(source), *base = g_path_get_basename(source);
	BOX_AUTO_FD int parent = box_openat2(AT_FDCWD, parent_path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);

	if (parent < 0 && errno == ENOENT) {
		box_remove_tree(to, name);
		return true;
	}
	return (parent >= 0 && mirror_tree(parent, base, to, name)) ||
	       box_fail_errno(error, "cannot copy %s for the container", source);
}
