#include "box-exec/confine/detached-mount.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INSIDE (RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS)

/* MNT_DETACH and UMOUNT_NOFOLLOW: <sys/mount.h> clashes with <linux/mount.h> in some versions of glibc. */
#define UNMOUNT_LAZILY 2
#define UNMOUNT_NO_FOLLOW 8

/* Showing one of these to a sandbox must not hand it /etc/shadow or a daemon's socket along with the rest. */
static const char *const system_directories[] = {
	"/bin",    "/boot", "/dev",  "/etc", "/lib",  "/lib32", "/lib64",
	"/libx32", "/nix",  "/proc", "/run", "/sbin", "/sys",   "/usr",
};

static bool set_attributes(int tree, int flags, struct mount_attr attributes)
{
	return syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | flags, &attributes, sizeof(attributes)) == 0;
}

static int copy_mount(int directory, const char *path, int flags)
{
	return (int)syscall(SYS_open_tree, directory, path,
			    OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | flags);
}

int mount_tree_open(int directory, const char *path, uint64_t attributes)
{
	BOX_AUTO_FD int tree = copy_mount(directory, path, AT_RECURSIVE);
	/* A copy of a shared mount is its peer: what was mounted in it would appear on the host. */
	struct mount_attr wanted = { .attr_set = attributes, .propagation = MS_PRIVATE };

	return tree >= 0 && set_attributes(tree, AT_RECURSIVE, wanted) ? g_steal_fd(&tree) : -1;
}

int mount_tree_new_tmpfs(const char *size)
{
	BOX_AUTO_FD int context = (int)syscall(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "mode", "0755", 0) < 0 ||
	    syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "size", size, 0) < 0 ||
	    syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, TREE_WRITABLE);
}

int mount_tree_open_unsealed(int sealed)
{
	BOX_AUTO_FD int copy = copy_mount(sealed, "", 0);
	struct mount_attr writable = { .attr_clr = MOUNT_ATTR_RDONLY };

	return copy >= 0 && set_attributes(copy, 0, writable) ? g_steal_fd(&copy) : -1;
}

bool mount_tree_detach(const char *path)
{
	return syscall(SYS_umount2, path, UNMOUNT_LAZILY | UNMOUNT_NO_FOLLOW) == 0;
}

bool mount_tree_restrict(const char *path, uint64_t attributes)
{
	BOX_AUTO_FD int tree = open(path, O_PATH | O_CLOEXEC);

	return tree >= 0 && set_attributes(tree, AT_RECURSIVE, (struct mount_attr){ .attr_set = attributes });
}

bool mount_tree_seal(int tree)
{
	return set_attributes(tree, 0, (struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY });
}

bool mount_tree_move(int tree, int directory, const char *path)
{
	return syscall(SYS_move_mount, tree, "", directory, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) ==
	       0;
}

static bool is_system(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(system_directories); i++)
		if (box_path_beneath(path, system_directories[i]) || box_path_beneath(system_directories[i], path))
			return true;
	return false;
}

static bool map_ids(int tree, int swap)
{
	return set_attributes(tree, AT_RECURSIVE,
			      (struct mount_attr){ .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = swap });
}

bool mount_tree_give(int tree, const struct identity *identity)
{
	BOX_AUTO_FD int swap = identity_open_swap(identity, &(struct stat){ .st_uid = 0 });

	return swap >= 0 && map_ids(tree, swap);
}

static bool swap_owner(int tree, const struct stat *source, const struct box_mount *mount,
		       const struct identity *identity, GError **error)
{
	if (is_system(mount->source)) {
		if (mount->writable && !(source->st_mode & S_IWOTH))
			return box_fail(
				error, BOX_BAD_MOUNT, "mount it read-only, or move it elsewhere",
				"cannot mount %s writable: a sandbox never acts as an owner in a system directory",
				mount->source);
		return true;
	}
	BOX_AUTO_FD int swap = identity_open_swap(identity, source);

	if (swap < 0)
		return box_fail_errno(error, "cannot create a user namespace to id-map %s", mount->source);
	if (map_ids(tree, swap))
		return true;
	if (!mount->writable && (source->st_mode & S_IROTH))
		return true; /* anyone may read it as it is */
	return box_fail(error, BOX_BACKEND_UNAVAILABLE,
			"move it to ext4, XFS or Btrfs; or give it and the workspace to one ordinary user (chown -R)",
			"cannot id-map %s, which a sandbox started by root needs: its file system, or one mounted "
			"beneath it, refuses (%s)",
			mount->source, g_strerror(errno));
}

int mount_tree_open_mount(const struct box_mount *mount, const struct identity *identity, GError **error)
{
	/* The path was checked with its symlinks resolved, so one that is there now was swapped in since. */
	BOX_AUTO_FD int source = box_openat2(AT_FDCWD, mount->source, O_PATH, 0, RESOLVE_NO_SYMLINKS);
	struct stat st;

	if (source < 0 || fstat(source, &st) < 0) {
		box_fail(error, BOX_BAD_MOUNT, NULL, "cannot mount %s: %s", mount->source,
			 errno == ELOOP ? "a part of the path has become a symlink" : g_strerror(errno));
		return -1;
	}
	BOX_AUTO_FD int tree = mount_tree_open(source, "", mount->writable ? TREE_WRITABLE : TREE_READ_ONLY);

	if (tree < 0) {
		box_fail_errno(error, "cannot make a bind mount of %s", mount->source);
		return -1;
	}
	if (identity->from_root && st.st_uid != identity->uid && !swap_owner(tree, &st, mount, identity, error))
		return -1;
	return g_steal_fd(&tree);
}

static int make_mount_point(int root, const char *path, bool directory)
{
	int point = box_openat2(root, path, O_PATH, 0, INSIDE);

	if (point >= 0 || errno != ENOENT)
		return point;
	if (directory)
		return box_make_directories(root, path, 0755, INSIDE);
	g_autofree char *parent_path = g_path_get_dirname(path);
	g_autofree char *name = g_path_get_basename(path);
	BOX_AUTO_FD int parent = box_make_directories(root, parent_path, 0755, INSIDE);

	if (parent < 0 || (mknodat(parent, name, S_IFREG | 0644, 0) < 0 && errno != EEXIST))
		return -1;
	return box_openat2(root, path, O_PATH, 0, INSIDE);
}

/* Goes through a writable copy of the root's own mount: commands never see that, and it holds nothing of the host. */
static int make_mount_point_in_sealed_root(int root, const char *path, bool directory)
{
	BOX_AUTO_FD int copy = mount_tree_open_unsealed(root);

	if (copy < 0)
		return -1;
	BOX_AUTO_FD int made = make_mount_point(copy, path, directory);

	return made < 0 ? -1 : make_mount_point(root, path, directory);
}

static bool refuse_target(const struct box_mount *mount, const char *cause, const char *hint, GError **error)
{
	return box_fail(error, BOX_BAD_MOUNT, hint, "cannot mount %s at %s: %s", mount->source, mount->target, cause);
}

static bool explain_missing_target(const struct box_mount *mount, GError **error)
{
	if (errno == EROFS)
		return refuse_target(mount, "the target does not exist, and its place is read-only",
				     "create it on the host first, or choose another target", error);
	if (errno == ENOENT || errno == ELOOP)
		return refuse_target(mount, "a symlink in the target leads nowhere inside the sandbox",
				     "remove the symlink, or choose another target", error);
	return refuse_target(mount, g_strerror(errno), "choose another target", error);
}

bool mount_tree_attach(int tree, int root, const struct box_mount *mount, GError **error)
{
	struct stat source, target, top;
	struct statfs filesystem;

	if (fstat(tree, &source) < 0 || fstat(root, &top) < 0)
		return refuse_target(mount, g_strerror(errno), NULL, error);
	BOX_AUTO_FD int point = make_mount_point(root, mount->target, S_ISDIR(source.st_mode));

	if (point < 0 && errno == EROFS)
		point = make_mount_point_in_sealed_root(root, mount->target, S_ISDIR(source.st_mode));
	if (point < 0 || fstat(point, &target) < 0 || fstatfs(point, &filesystem) < 0)
		return explain_missing_target(mount, error);
	/* The keeper and box-init believe what they read in /proc, and a symlink can lead there. */
	if (filesystem.f_type == PROC_SUPER_MAGIC || box_same_file(&target, &top))
		return refuse_target(mount, "the target leads to the sandbox's / or /proc", "choose another target",
				     error);
	if (S_ISDIR(source.st_mode) != S_ISDIR(target.st_mode))
		return refuse_target(mount, "one is a directory and the other is not", "choose another target", error);
	return mount_tree_move(tree, point, "") || refuse_target(mount, g_strerror(errno), NULL, error);
}

uint64_t mount_tree_id_at(int root, const char *path)
{
	BOX_AUTO_FD int point = box_openat2(root, path, O_PATH, 0, INSIDE);
	struct statx found;

	if (point < 0 || statx(point, "", AT_EMPTY_PATH, STATX_MNT_ID, &found) < 0)
		return NO_MOUNT;
	return found.stx_attributes & STATX_ATTR_MOUNT_ROOT ? found.stx_mnt_id : NO_MOUNT;
}

bool mount_tree_check_place(int tree, int root, const struct box_mount *mount, GError **error)
{
	struct statx wanted;

	return (statx(tree, "", AT_EMPTY_PATH, STATX_MNT_ID, &wanted) == 0 &&
		wanted.stx_mnt_id == mount_tree_id_at(root, mount->target)) ||
	       refuse_target(mount, "a symlink leads the target elsewhere once all is mounted", "choose another target",
			     error);
}
