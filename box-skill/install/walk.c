#include "box-skill/install/walk.h"

#include "common/base/file.h"
#include "common/skills/skill.h"

#include <fcntl.h>
#include <linux/openat2.h>

bool walk_package(int parent, const char *path, walk_visitor *visit, void *user, GError **error)
{
	struct walk_entry entry = { .path = path };

	if (fstatat(parent, path, &entry.st, AT_SYMLINK_NOFOLLOW) < 0)
		return box_fail_errno(error, "cannot read %s", path);
	if (!S_ISREG(entry.st.st_mode) && !S_ISDIR(entry.st.st_mode))
		return true;
	BOX_AUTO_FD int fd =
		box_openat2(parent, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	g_autoptr(GPtrArray) names = fd >= 0 && S_ISDIR(entry.st.st_mode) ? box_list_directory(fd) : NULL;

	if (fd < 0 || (S_ISDIR(entry.st.st_mode) && !names))
		return box_fail_errno(error, "cannot read %s", path);
	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *inner = g_build_filename(path, names->pdata[i], NULL);

		if (!box_skill_is_litter(names->pdata[i]) && !walk_package(parent, inner, visit, user, error))
			return false;
	}
	entry.fd = fd;
	return visit(&entry, user, error);
}
