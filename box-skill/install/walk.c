#include "box-skill/install/walk.h"

#include "common/base/file.h"
#include "common/base/walk.h"
#include "common/skills/skill.h"

#include <fcntl.h>

bool walk_package(int parent, const char *path, walk_visitor *visit, void *user, GError **error)
{
	g_auto(BoxWalk) walk = { .max_path = PATH_MAX };

	box_walk_start(&walk, parent, path, path);
	do {
		bool is_directory = S_ISDIR(walk.st.st_mode);

		if ((walk.depth > 0 && box_skill_is_litter(walk.name)) ||
		    (!walk.failure && !is_directory && !S_ISREG(walk.st.st_mode)))
			continue;
		BOX_AUTO_FD int fd = box_open_beneath(walk.directory, walk.name, O_RDONLY | O_NONBLOCK | O_NOCTTY);

		if (fd < 0 || walk.failure || (is_directory && !box_walk_enter(&walk)))
			return box_fail_errno(error, "cannot read %s", walk.path);
		if (!visit(&(struct walk_entry){ fd, walk.path, walk.st }, user, error))
			return false;
	} while (box_walk_next(&walk));
	return true;
}
