#include "common/workspace/tree-writer.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool box_tree_count(struct box_tree_writer *tree, const char *path, guint64 entries, guint64 bytes, GError **error)
{
	guint64 depth = 1;

	for (const char *at = path; *at; at++)
		depth += *at == '/';
	if (depth > tree->limits.depth)
		return box_fail(error, BOX_TOO_LARGE, NULL, "%.200s lies deeper than the limit of %d directories", path,
				(int)tree->limits.depth);
	if (entries > tree->limits.entries - tree->entries)
		return box_fail(error, BOX_TOO_LARGE, NULL, "too many entries: the limit is %d",
				(int)tree->limits.entries);
	if (bytes > tree->limits.bytes - tree->bytes)
		return box_fail(error, BOX_TOO_LARGE, NULL, "too large: %s takes the files past the limit of %d MiB",
				path, (int)(tree->limits.bytes >> 20));
	tree->entries += entries;
	tree->bytes += bytes;
	return true;
}

static bool refuse(const char *path, GError **error)
{
	if (errno == EEXIST)
		return box_fail(error, BOX_BAD_ARCHIVE, NULL, "%s occurs twice", path);
	if (errno == ELOOP || errno == ENOTDIR || errno == EXDEV)
		return box_fail(error, BOX_BAD_ARCHIVE, NULL, "%s is a link or a file, yet has entries beneath it",
				path);
	return box_fail_errno(error, "cannot write %s", path);
}

static bool adopt(const struct box_tree_writer *tree, int fd, mode_t mode)
{
	return fd >= 0 && fchmod(fd, mode) == 0 && (tree->uid == (uid_t)-1 || fchown(fd, tree->uid, tree->gid) == 0);
}

/* Counts a new entry and opens the directory that will hold it. */
static int open_parent(struct box_tree_writer *tree, const char *path, const char **name, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(path);
	const char *slash = strrchr(path, '/');

	*name = slash ? slash + 1 : path;
	return box_tree_count(tree, path, 1, 0, error) ? box_tree_directory(tree, parent, error) : -1;
}

int box_tree_directory(struct box_tree_writer *tree, const char *path, GError **error)
{
	BOX_AUTO_FD int fd = box_open_beneath(tree->root, path, O_RDONLY | O_DIRECTORY);
	const char *name;

	if (fd >= 0)
		return g_steal_fd(&fd);
	if (errno != ENOENT || g_str_equal(path, ".")) {
		refuse(path, error);
		return -1;
	}
	BOX_AUTO_FD int parent = open_parent(tree, path, &name, error);

	if (parent < 0)
		return -1;
	if (mkdirat(parent, name, 0755) == 0 || errno == EEXIST)
		fd = box_open_beneath(parent, name, O_RDONLY | O_DIRECTORY);
	return adopt(tree, fd, 0755) || refuse(path, error) ? g_steal_fd(&fd) : -1;
}

static int make_file(struct box_tree_writer *tree, const char *path, mode_t mode, GError **error)
{
	const char *name;
	BOX_AUTO_FD int parent = open_parent(tree, path, &name, error);

	if (parent < 0)
		return -1;
	BOX_AUTO_FD int fd = openat(parent, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return adopt(tree, fd, mode) || refuse(path, error) ? g_steal_fd(&fd) : -1;
}

int box_tree_file(struct box_tree_writer *tree, const char *path, bool executable, GError **error)
{
	return make_file(tree, path, executable ? 0755 : 0644, error);
}

bool box_tree_write(struct box_tree_writer *tree, int file, const char *path, const void *bytes, size_t length,
		    GError **error)
{
	return box_tree_count(tree, path, 0, length, error) &&
	       (box_write_all(file, bytes, length) || refuse(path, error));
}

bool box_tree_copy(struct box_tree_writer *tree, const char *path, int from, bool executable, GError **error)
{
	struct box_tree_writer rehearsal = *tree;
	struct stat st;
	char block[65536];
	ssize_t got;

	if (fstat(from, &st) < 0)
		return box_fail_errno(error, "cannot read %s", path);
	/* The size only refuses early. What is read is counted too, since the file may grow. */
	if (!box_tree_count(&rehearsal, path, 0, st.st_size, error))
		return false;
	mode_t mode = executable ? 0755 : 0644;
	BOX_AUTO_FD int file = make_file(tree, path, st.st_mode & S_IROTH ? mode : mode & S_IRWXU, error);

	if (file < 0)
		return false;
	while ((got = TEMP_FAILURE_RETRY(read(from, block, sizeof(block)))) > 0)
		if (!box_tree_write(tree, file, path, block, got, error))
			return false;
	return got == 0 || box_fail_errno(error, "cannot read %s", path);
}

bool box_tree_symlink(struct box_tree_writer *tree, const char *path, const char *target, GError **error)
{
	const char *name;
	BOX_AUTO_FD int parent = open_parent(tree, path, &name, error);

	if (parent < 0)
		return false;
	if (symlinkat(target, parent, name) < 0 ||
	    (tree->uid != (uid_t)-1 && fchownat(parent, name, tree->uid, tree->gid, AT_SYMLINK_NOFOLLOW) < 0))
		return refuse(path, error);
	return true;
}
