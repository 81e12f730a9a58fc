#include "box-exec/confine/flatten.h"

#include "common/base/file.h"
#include "common/base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool give(int parent, const char *name, const struct identity *owner)
{
	return !owner || fchownat(parent, name, owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_opaque(const struct box_walk *walk)
{
	BOX_AUTO_FD int fd = openat(walk->directory, walk->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	char value;

	return fgetxattr(fd, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

static bool copy_content(const struct box_walk *walk, int parent)
{
	BOX_AUTO_FD int from = openat(walk->directory, walk->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	BOX_AUTO_FD int to = openat(parent, walk->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ssize_t sent = from >= 0 && to >= 0 ? 1 : -1;

	while (sent > 0)
		sent = sendfile(to, from, NULL, G_MAXINT);
	return sent == 0;
}

static bool create(const struct box_walk *walk, int parent)
{
	if (S_ISDIR(walk->st.st_mode))
		return mkdirat(parent, walk->name, 0700) == 0 || errno == EEXIST;
	if (S_ISREG(walk->st.st_mode))
		return copy_content(walk, parent);
	if (!S_ISLNK(walk->st.st_mode))
		return mknodat(parent, walk->name, S_IFIFO, 0) == 0;
	g_autofree char *target = box_read_link(walk->directory, walk->name);

	return target && symlinkat(target, parent, walk->name) == 0;
}

/* The caller's capabilities let it go on into a directory whose mode is closed. */
static bool apply_entry(const struct box_walk *walk, int flat, const struct identity *owner)
{
	g_autofree char *parent_path = g_path_get_dirname(walk->path);
	BOX_AUTO_FD int parent = box_open_beneath(flat, parent_path, O_PATH | O_DIRECTORY);
	const char *name = walk->name;
	mode_t mode = walk->st.st_mode;
	struct stat lower;

	if (parent < 0 || walk->failure)
		return false;
	if (fstatat(parent, name, &lower, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (!S_ISDIR(mode) || !S_ISDIR(lower.st_mode) || is_opaque(walk)) && !box_remove_tree(parent, name))
		return false;
	if (S_ISCHR(mode)) /* a whiteout */
		return true;
	if (!owner && !S_ISDIR(mode) && linkat(walk->directory, name, parent, name, 0) == 0)
		return true;
	return create(walk, parent) && give(parent, name, owner) &&
	       (S_ISLNK(mode) || fchmodat(parent, name, mode & 01777, 0) == 0) &&
	       utimensat(parent, name, (struct timespec[]){ walk->st.st_atim, walk->st.st_mtim },
			 AT_SYMLINK_NOFOLLOW) == 0;
}

static bool apply_layer(const char *layer, int flat, const struct identity *owner, GError **error)
{
	g_auto(BoxWalk) walk = { 0 };

	box_walk_start(&walk, AT_FDCWD, layer, "");
	bool applied = box_walk_enter(&walk);

	while (applied && box_walk_next(&walk))
		applied = apply_entry(&walk, flat, owner) && (!S_ISDIR(walk.st.st_mode) || box_walk_enter(&walk));
	return applied || box_fail_errno(error, "cannot copy /%s from the image's layer %s", walk.path, layer);
}

bool flatten(char *const *layers, int flat, const struct identity *owner, GError **error)
{
	for (; *layers; layers++)
		if (!apply_layer(*layers, flat, owner, error))
			return false;
	return give(flat, ".", owner) || box_fail_errno(error, "cannot give the image's root to the sandbox's user");
}
