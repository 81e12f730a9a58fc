#include "box-exec/confine/live-mounts.h"

#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/etc-unshare.h"
#include "box-exec/confine/guards.h"
#include "box-exec/confine/namespaces.h"
#include "box-exec/confine/skill-mounts.h"
#include "box-exec/confine/toolchains.h"
#include "common/spec/host-path.h"

struct addition {
	const struct box_mount *mount;
	int tree;
};

static bool open_addition(const struct sandbox *sandbox, void *user, GError **error)
{
	struct addition *addition = user;

	addition->tree = mount_tree_open_mount(addition->mount, namespaces_identity(sandbox), error);
	return addition->tree >= 0;
}

static bool attach_addition(const struct sandbox *sandbox, int root, void *user, GError **error)
{
	const struct addition *addition = user;

	return etc_unshare_for(sandbox->spec, addition->mount, root, error) &&
	       mount_tree_attach(addition->tree, root, addition->mount, error);
}

bool live_mounts_add(struct sandbox *sandbox, const struct box_mount *mount, GError **error)
{
	static const struct visit visit = { open_addition, attach_addition };

	/* The link would lead this mount onto the workspace. */
	if (g_strcmp0(mount->target, box_host_path(sandbox->spec)) == 0)
		return box_fail(error, BOX_BAD_MOUNT, "leave that mount out, or give it with a session's first command",
				"cannot mount anything at %s: the session's workspace is there", mount->target);
	if (box_spec_skill_path(sandbox->spec, mount->target))
		return skill_mounts_add(sandbox, mount, error);
	return namespaces_visit(sandbox, &visit, &(struct addition){ mount, -1 }, error);
}

bool live_mounts_refresh(struct sandbox *sandbox, struct box_launch *launch, GError **error)
{
	return toolchains_refresh(sandbox, launch, error) && guards_refresh(sandbox, error) &&
	       skill_mounts_refresh(sandbox, error);
}
