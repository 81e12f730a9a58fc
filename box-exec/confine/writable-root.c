#include "box-exec/confine/writable-root.h"

#include "box-exec/confine/detached-mount.h"
#include "common/base/file.h"
#include "common/spec/host-path.h"
#include "common/spec/writable-root.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

int writable_root_open(const struct sandbox *sandbox, GError **error)
{
	g_autofree char *path = g_build_filename(sandbox->scratch_path, BOX_ROOT_DIRECTORY, NULL);
	int tree = mount_tree_open(AT_FDCWD, path, TREE_WRITABLE);

	if (tree < 0)
		box_fail_errno(error, "cannot make a bind mount of %s", path);
	return tree;
}

bool writable_root_configure_apt(int root, GError **error)
{
	static const char text[] = "// This sandbox has only one user.\nAPT::Sandbox::User \"root\";\n";
	BOX_AUTO_FD int fd =
		box_openat2(root, BOX_APT_SETTINGS, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0644, RESOLVE_IN_ROOT);

	return (fd < 0 ? errno == ENOENT : box_write_all(fd, text, strlen(text))) ||
	       box_fail_errno(error, "cannot write " BOX_APT_SETTINGS);
}

/* Where the link to the workspace is, whichever of the image's symlinks the project's path has passed; or NULL. */
static char *find_link(const struct sandbox *sandbox)
{
	const char *path = box_host_path(sandbox->spec);
	g_autofree char *root_path = g_strdup_printf("/proc/%d/root", sandbox->pid);
	BOX_AUTO_FD int root = path ? open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	BOX_AUTO_FD int link = root < 0 ? -1 : box_openat2(root, path, O_PATH | O_NOFOLLOW, 0, RESOLVE_IN_ROOT);
	g_autofree char *handle = g_strdup_printf("/proc/self/fd/%d", link);

	return link < 0 ? g_strdup(path) : box_read_link(AT_FDCWD, handle);
}

bool writable_root_write_facts(const struct sandbox *sandbox, GError **error)
{
	g_autofree char *link = find_link(sandbox);
	json_auto_t *facts =
		json_pack("{sO si ss*}", "image", sandbox->image->entry, "init", sandbox->pid, "link", link);
	BOX_AUTO_FD int fd = openat(sandbox->scratch, BOX_ROOT_FACTS, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return (fd >= 0 && json_dumpfd(facts, fd, 0) == 0) ||
	       box_fail_errno(error, "cannot write " BOX_ROOT_FACTS " in %s", sandbox->scratch_path);
}
