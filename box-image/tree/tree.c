#include "box-image/tree/tree.h"

#include "box-image/tree/path.h"
#include "common/base/file.h"
#include "common/base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#define TIMES(st) ((const struct timespec[]){ (st)->st_mtim, (st)->st_mtim })

enum {
	KEPT_MODE = S_ISVTX | ACCESSPERMS,
	DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY,
};

bool tree_has_mark(int directory, const char *name, const char *mark)
{
	BOX_AUTO_FD int fd = box_open_beneath(directory, name, O_RDONLY);

	return fd >= 0 && fgetxattr(fd, mark, NULL, 0) > 0;
}

static bool set_mark(int fd, const char *mark)
{
	return fsetxattr(fd, mark, "y", 1, 0) == 0;
}

void tree_clear(struct tree *tree)
{
	if (tree->parent_path)
		box_close_fd(&tree->parent);
	g_clear_pointer(&tree->parent_path, g_free);
}

bool tree_flush(struct tree *tree)
{
	const struct stat *st = &tree->parent_stat;
	bool restored = !tree->parent_path || (futimens(tree->parent, TIMES(st)) == 0 &&
					       (st->st_mode & S_IWUSR || fchmod(tree->parent, st->st_mode) == 0));

	tree_clear(tree);
	return restored;
}

/* Makes a directory that exists, and is reached by no symlink, the one to write in. */
static bool enter_exactly(struct tree *tree, const char *path)
{
	if (tree->parent_path && g_str_equal(tree->parent_path, path))
		return true;
	if (!tree_flush(tree) || (tree->parent = box_open_beneath(tree->root, *path ? path : ".", DIRECTORY_FLAGS)) < 0)
		return false;
	tree->parent_path = g_strdup(path);
	return fstat(tree->parent, &tree->parent_stat) == 0 &&
	       (tree->parent_stat.st_mode & S_IWUSR || fchmod(tree->parent, tree->parent_stat.st_mode | S_IWUSR) == 0);
}

/* Opens a directory in the current one, writable, and made if need be. One that replaces a file hides all below. */
static int make_directory(struct tree *tree, const char *name, bool *replaced)
{
	struct stat st = { 0 };

	*replaced = fstatat(tree->parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(st.st_mode);
	tree->entries++;
	if ((*replaced && unlinkat(tree->parent, name, 0) < 0) ||
	    (!S_ISDIR(st.st_mode) && mkdirat(tree->parent, name, 0700) < 0))
		return -1;
	BOX_AUTO_FD int fd = box_open_beneath(tree->parent, name, DIRECTORY_FLAGS);

	return fd >= 0 && fchmod(fd, 0755) == 0 && (!*replaced || set_mark(fd, TREE_OPAQUE)) ? g_steal_fd(&fd) : -1;
}

/* For a whiteout, a parent that is a file or is deleted gives ENOTDIR. For anything else only the first does. */
static bool enter_or_imply(struct tree *tree, const char *path, bool for_whiteout)
{
	if (enter_exactly(tree, path))
		return true;
	if (!*path || (errno != ENOENT && errno != ENOTDIR))
		return false;
	g_autofree char *parent = path_parent(path);
	struct stat st;
	bool replaced;

	if (!enter_or_imply(tree, parent, for_whiteout))
		return false;
	if (fstatat(tree->parent, path_name(path), &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (for_whiteout || !tree_is_whiteout(&st))) {
		errno = ENOTDIR;
		return false;
	}
	BOX_AUTO_FD int fd = make_directory(tree, path_name(path), &replaced);

	tree->has_marks = true;
	return fd >= 0 && (replaced || set_mark(fd, TREE_IMPLIED)) && enter_exactly(tree, path);
}

static char *read_own_link(void *tree, const char *path)
{
	return box_read_link(((struct tree *)tree)->root, path);
}

static bool enter(struct tree *tree, const char *path, bool for_whiteout)
{
	if (enter_exactly(tree, path))
		return true;
	if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
		return false;
	g_autofree char *resolved = path_resolve(path, read_own_link, tree);

	return resolved && enter_or_imply(tree, resolved, for_whiteout);
}

static bool enter_parent(struct tree *tree, const char *path, bool for_whiteout)
{
	g_autofree char *parent = path_parent(path);

	return enter(tree, parent, for_whiteout);
}

/* Frees the name for anything but a directory. */
static bool make_room(struct tree *tree, const char *path)
{
	if (!*path) {
		errno = EISDIR;
		return false;
	}
	tree->entries++;
	return enter_parent(tree, path, false) &&
	       (faccessat(tree->parent, path_name(path), F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) < 0 ||
		box_remove_tree(tree->parent, path_name(path)));
}

bool tree_add_directory(struct tree *tree, const char *path, const struct stat *st)
{
	bool replaced;

	if (!*path) { /* the root keeps a mode that lets everyone in */
		tree->entries++;
		return true;
	}
	BOX_AUTO_FD int fd = enter_parent(tree, path, false) ? make_directory(tree, path_name(path), &replaced) : -1;

	if (fd < 0)
		return false;
	if (tree->has_marks)
		fremovexattr(fd, TREE_IMPLIED);
	/* An image is made for root, whom no directory keeps out. The owner has root's place here. */
	return fchmod(fd, (st->st_mode & KEPT_MODE) | S_IRUSR | S_IXUSR) == 0 && futimens(fd, TIMES(st)) == 0;
}

int tree_add_file(struct tree *tree, const char *path)
{
	return make_room(tree, path)
		       ? openat(tree->parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
		       : -1;
}

bool tree_finish_file(int fd, const struct stat *st)
{
	return fchmod(fd, st->st_mode & KEPT_MODE) == 0 && futimens(fd, TIMES(st)) == 0;
}

bool tree_add_symlink(struct tree *tree, const char *path, const char *target, const struct stat *st)
{
	return make_room(tree, path) && symlinkat(target, tree->parent, path_name(path)) == 0 &&
	       utimensat(tree->parent, path_name(path), TIMES(st), AT_SYMLINK_NOFOLLOW) == 0;
}

bool tree_add_fifo(struct tree *tree, const char *path, const struct stat *st)
{
	return make_room(tree, path) && mkfifoat(tree->parent, path_name(path), 0600) == 0 &&
	       fchmodat(tree->parent, path_name(path), st->st_mode & KEPT_MODE, 0) == 0 &&
	       utimensat(tree->parent, path_name(path), TIMES(st), AT_SYMLINK_NOFOLLOW) == 0;
}

bool tree_link_from(struct tree *tree, const char *path, int directory, const char *name)
{
	return make_room(tree, path) && linkat(directory, name, tree->parent, path_name(path), 0) == 0;
}

static bool add_link_mark(struct tree *tree, const char *path, const char *target)
{
	BOX_AUTO_FD int fd = tree_add_file(tree, path);

	tree->has_marks = true;
	return fd >= 0 && box_write_all(fd, target, strlen(target)) && set_mark(fd, TREE_LINK) &&
	       fchmod(fd, TREE_LINK_MODE) == 0;
}

bool tree_add_link(struct tree *tree, const char *path, const char *target)
{
	g_autofree char *parent = path_parent(target), *resolved = path_resolve(parent, read_own_link, tree);
	struct stat st;

	if (!resolved)
		return false;
	g_autofree char *source = g_build_filename(resolved, path_name(target), NULL);
	BOX_AUTO_FD int directory = box_open_beneath(tree->root, *resolved ? resolved : ".", O_PATH | O_DIRECTORY);

	if (directory < 0 || fstatat(directory, path_name(target), &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT && add_link_mark(tree, path, source);
	if (S_ISDIR(st.st_mode) || tree_is_whiteout(&st)) {
		errno = S_ISDIR(st.st_mode) ? EISDIR : ENOENT;
		return false;
	}
	/* tar writes a file that it was given twice as a link to itself. */
	return g_str_equal(path, source) || tree_link_from(tree, path, directory, path_name(target));
}

bool tree_make_opaque(struct tree *tree, const char *path)
{
	tree->entries++;
	return enter(tree, path, true) ? set_mark(tree->parent, TREE_OPAQUE) : errno == ENOTDIR;
}

/* Some tools delete a directory's files one by one, and then the directory. */
static bool holds_only_whiteouts(int directory, const char *name)
{
	g_auto(BoxWalk) walk = { 0 };

	box_walk_start(&walk, directory, name, name);
	do
		if (!tree_is_whiteout(&walk.st) &&
		    !(S_ISDIR(walk.st.st_mode) && tree_has_mark(walk.directory, walk.name, TREE_IMPLIED) &&
		      box_walk_enter(&walk)))
			return false;
	while (box_walk_next(&walk));
	return true;
}

bool tree_add_whiteout(struct tree *tree, const char *path)
{
	const char *name = path_name(path);
	struct stat st;

	tree->entries++;
	tree->has_marks = true;
	if (!enter_parent(tree, path, true))
		return errno == ENOTDIR;
	if (fstatat(tree->parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return mknodat(tree->parent, name, S_IFCHR, 0) == 0;
	if (!S_ISDIR(st.st_mode))
		return true;
	if (holds_only_whiteouts(tree->parent, name))
		return box_remove_tree(tree->parent, name) && mknodat(tree->parent, name, S_IFCHR, 0) == 0;
	if (!tree_make_opaque(tree, path))
		return false;
	fremovexattr(tree->parent, TREE_IMPLIED); /* nothing below is left to take after */
	return true;
}
