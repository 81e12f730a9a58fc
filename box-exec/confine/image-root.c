#include "box-exec/confine/image-root.h"

#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/flatten.h"
#include "box-exec/confine/image-etc.h"
#include "common/base/file.h"
#include "common/spec/host-path.h"
#include "common/spec/secrets.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * An overlay's directories must be mounted somewhere. Here they hide nothing that a sandbox is given, and are detached
 * with the old root at no cost of their own.
 */
#define STAGE "/dev/pts"

enum {
	MOST_LAYERS = 499 /* the kernel's limit, less the mask */
};

/* These are box's too. Each parent is made a directory, whatever the image has there. */
static const struct {
	const char *parent, *name;
} masked_below[] = { { "home", "box" }, { "var", "tmp" } };

/* The names in / that are box's, so that no symlink of the image's can lead what is put there elsewhere. */
static GPtrArray *list_masked(const struct box_spec *spec)
{
	static const char *const always[] = { "/dev", "/proc", "/sys", "/tmp", BOX_TRUST_DIRECTORY_INSIDE };
	GPtrArray *names = g_ptr_array_new();

	for (size_t i = 0; i < G_N_ELEMENTS(always); i++)
		g_ptr_array_add(names, (char *)always[i] + 1);
	if (!strchr(spec->workspace_target + 1, '/'))
		g_ptr_array_add(names, spec->workspace_target + 1);
	return names;
}

static int open_flat(const struct sandbox *sandbox, const struct identity *identity, GError **error)
{
	g_autofree char *path = g_build_filename(sandbox->scratch_path, "image", NULL);
	g_autoptr(GPtrArray) masked = list_masked(sandbox->spec);
	BOX_AUTO_FD int flat =
		mkdir(path, 0700) == 0 && chmod(path, 0755) == 0 ? box_open_directory(AT_FDCWD, path) : -1;
	BOX_AUTO_FD int tree = flat < 0 ? -1 : mount_tree_open(flat, "", TREE_WRITABLE);

	if (tree < 0) {
		box_fail_errno(error, "cannot make and mount %s", path);
		return -1;
	}
	bool is_theirs = !identity->from_root || mount_tree_give(tree, identity);

	if (!flatten(sandbox->image->layers, flat, is_theirs ? NULL : identity, error))
		return -1;
	for (guint i = 0; i < masked->len; i++)
		box_remove_tree(flat, masked->pdata[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(masked_below); i++) {
		unlinkat(flat, masked_below[i].parent, 0); /* unless it is a directory */
		BOX_AUTO_FD int parent = box_open_directory(flat, masked_below[i].parent);

		if (parent >= 0)
			box_remove_tree(parent, masked_below[i].name);
	}
	return g_steal_fd(&tree);
}

static int open_store(const struct sandbox *sandbox, const struct identity *identity, GError **error)
{
	char **layers = sandbox->image->layers;
	const char *path = sandbox->image->store;
	BOX_AUTO_FD int tree = mount_tree_open(AT_FDCWD, path, TREE_READ_ONLY);

	if (tree < 0)
		box_fail_errno(error, "cannot make a bind mount of %s", path);
	else if (g_strv_length(layers) > MOST_LAYERS)
		box_fail(error, BOX_BAD_IMAGE, "build the image with fewer layers",
			 "the image has %u layers, and overlayfs can take %d", g_strv_length(layers), MOST_LAYERS);
	else if (identity->from_root && !mount_tree_give(tree, identity))
		box_fail(error, BOX_BAD_IMAGE,
			 "move box.local.host_root to ext4, XFS or Btrfs, or run box as an ordinary user",
			 "%s cannot be id-mapped, which root needs for overlayfs: %s", path, g_strerror(errno));
	else
		return g_steal_fd(&tree);
	return -1;
}

int image_root_open(const struct sandbox *sandbox, const struct identity *identity, GError **error)
{
	return (sandbox->setback ? open_flat : open_store)(sandbox, identity, error);
}

/* A layer of whiteouts. A directory hides a lower symlink too, and keeps what a lower directory holds. */
static bool make_mask(const struct box_spec *spec)
{
	g_autoptr(GPtrArray) masked = list_masked(spec);
	BOX_AUTO_FD int mask = mkdir("mask", 0755) == 0 ? box_open_directory(AT_FDCWD, "mask") : -1;
	bool made = mask >= 0;

	for (size_t i = 0; made && i < G_N_ELEMENTS(masked_below); i++) {
		g_autofree char *path = g_build_filename(masked_below[i].parent, masked_below[i].name, NULL);

		made = mkdirat(mask, masked_below[i].parent, 0755) == 0 && mknodat(mask, path, S_IFCHR, 0) == 0;
	}
	for (guint i = 0; made && i < masked->len; i++)
		made = mknodat(mask, masked->pdata[i], S_IFCHR, 0) == 0 || errno == EEXIST;
	return made;
}

/* The options must fit in a page, so each layer goes by a symlink with a short name. */
static bool link_layers(const struct box_image *image, GString *options)
{
	for (guint i = g_strv_length(image->layers); i-- > 0;) {
		g_autofree char *target =
			g_build_filename("store", box_path_beneath(image->layers[i], image->store), NULL);
		size_t name = options->len + 1;

		g_string_append_printf(options, ":%u", i);
		if (symlink(target, options->str + name) < 0)
			return false;
	}
	return true;
}

/* Leaves the stage as the working directory. */
static bool set_stage(int store, const char *size)
{
	BOX_AUTO_FD int stage = mount_tree_new_tmpfs(size);

	return stage >= 0 && mount_tree_move(stage, AT_FDCWD, STAGE) && fchdir(stage) == 0 &&
	       mkdir("store", 0700) == 0 && mount_tree_move(store, AT_FDCWD, "store") && mkdir("root", 0700) == 0;
}

/* box's own files and mount points go here. Nothing in it outlasts the sandbox, so nothing is forced to disk. */
static bool make_upper(int changes, GString *options)
{
	g_string_append(options, ",volatile,upperdir=changes/upper,workdir=changes/work");
	return mkdir("changes", 0700) == 0 && (changes < 0 || mount_tree_move(changes, AT_FDCWD, "changes")) &&
	       mkdir("changes/upper", 0755) == 0 && mkdir("changes/work", 0700) == 0;
}

static int make_overlay(const struct sandbox *sandbox, int store, int changes, const char *size, GError **error)
{
	/* With xino the kernel logs a line at each start, but files have the root's device, which the disk cap needs.
	 */
	g_autoptr(GString) options =
		g_string_new(changes < 0 ? "userxattr,xino=off,lowerdir=mask" : "userxattr,xino=on,lowerdir=mask");

	if (!set_stage(store, size) || !make_mask(sandbox->spec) || !link_layers(sandbox->image, options) ||
	    !make_upper(changes, options)) {
		box_fail_errno(error, "cannot prepare the image's layers on " STAGE);
		return -1;
	}
	if (syscall(SYS_mount, "overlay", "root", "overlay", MS_NOSUID | MS_NODEV, options->str) < 0) {
		box_fail(error, BOX_BAD_IMAGE,
			 errno == ENODEV
				 ? "load its module: sudo modprobe overlay"
				 : "keep box.local.host_root on ext4, XFS or Btrfs; root also needs Linux 5.19. "
				   "The kernel's log has the reason",
			 "the kernel refuses overlayfs on the image's layers: %s", g_strerror(errno));
		return -1;
	}
	int root = box_open_directory(AT_FDCWD, "root");

	if (root < 0)
		box_fail_errno(error, "cannot open the image's root");
	return root;
}

/* box_remove_tree renames directories, which overlayfs refuses. An image's depth is bounded, so this may descend. */
static bool remove_from_image(int parent, const char *name)
{
	if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
		return true;
	BOX_AUTO_FD int directory = errno == EISDIR ? box_open_directory(parent, name) : -1;
	g_autoptr(GPtrArray) names = directory < 0 ? NULL : box_list_directory(directory);

	for (guint i = 0; names && i < names->len; i++)
		if (!remove_from_image(directory, names->pdata[i]))
			return false;
	return names && unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

/*
 * Makes room for the link to the workspace. Nothing is mounted in the root yet, so wherever the image's symlinks lead,
 * only this sandbox's view of the image is touched.
 */
static bool clear_host_path(const struct box_spec *spec, int root, GError **error)
{
	const char *path = box_host_path(spec);

	if (!path)
		return true;
	g_autofree char *parent_path = g_path_get_dirname(path), *name = g_path_get_basename(path);
	BOX_AUTO_FD int parent = box_openat2(root, parent_path, O_PATH | O_DIRECTORY, 0, RESOLVE_IN_ROOT);

	return parent < 0 || remove_from_image(parent, name) ||
	       box_fail_errno(error, "cannot put the workspace in the place of the image's %s", path);
}

int image_root_mount(const struct sandbox *sandbox, int tree, int changes, const char *size, GError **error)
{
	BOX_AUTO_FD int root =
		sandbox->setback ? fcntl(tree, F_DUPFD_CLOEXEC, 0) : make_overlay(sandbox, tree, changes, size, error);

	if (root < 0 && !sandbox->setback)
		return -1;
	if (root < 0 || !mount_tree_move(root, AT_FDCWD, "/") || fchdir(root) < 0) {
		box_fail_errno(error, "cannot mount the image as the sandbox's root");
		return -1;
	}
	return clear_host_path(sandbox->spec, root, error) && image_etc_write(root, changes >= 0, error)
		       ? g_steal_fd(&root)
		       : -1;
}
