#include "box-exec/confine/etc-unshare.h"

#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/file-list.h"
#include "common/base/file.h"

#include <fcntl.h>

static bool is_mount_point(const char *path)
{
	struct statx st;

	return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &st) == 0 && (st.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static GPtrArray *read_without_submounts(void)
{
	BOX_AUTO_FD int etc = open("/etc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	BOX_AUTO_FD int alone = mount_tree_open_unsealed(etc);

	return alone < 0 ? NULL : file_list_read(alone, ".");
}

static void close_element(void *fd)
{
	box_close_fd(fd);
}

/* Uncovers the root's own /etc, and carries over what was mounted in the shared one. */
static bool uncover(const GPtrArray *files)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GArray) trees = g_array_new(FALSE, FALSE, sizeof(int));

	g_array_set_clear_func(trees, close_element);
	for (guint i = 0; i < files->len; i++) {
		g_autofree char *path = g_strconcat("/etc/", ((struct listed_file *)files->pdata[i])->path, NULL);

		if (!is_mount_point(path))
			continue;
		int tree = mount_tree_open(AT_FDCWD, path, TREE_READ_ONLY);

		if (tree < 0)
			return false;
		g_array_append_val(trees, tree);
		g_ptr_array_add(paths, g_steal_pointer(&path));
	}
	bool done = mount_tree_detach("/etc");

	for (guint i = 0; done && i < trees->len; i++)
		done = mount_tree_move(g_array_index(trees, int, i), AT_FDCWD, paths->pdata[i]);
	return done;
}

bool etc_unshare_for(const struct box_spec *spec, const struct box_mount *mount, int root, GError **error)
{
	if (!box_path_beneath(mount->target, "/etc") || !is_mount_point("/etc") || box_spec_find_mount(spec, "/etc") ||
	    g_str_equal(spec->workspace_target, "/etc"))
		return true;
	g_autoptr(GPtrArray) files = read_without_submounts();
	BOX_AUTO_FD int writable = files ? mount_tree_open_unsealed(root) : -1;

	return (writable >= 0 && file_list_write(files, writable, "etc") && uncover(files)) ||
	       box_fail_errno(error, "cannot make room in the sandbox's /etc for %s", mount->target);
}
