#include "box-exec/confine/live-mounts.h"

#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/etc-unshare.h"
#include "box-exec/confine/guards.h"
#include "box-exec/confine/namespaces.h"
#include "box-exec/confine/skill-mounts.h"
#include "box-exec/confine/toolchains.h"
#include "common/base/file.h"
#include "common/spec/host-path.h"

#include <fcntl.h>
#include <sched.h>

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

static bool attach_addition(const struct sandbox *sandbox G_GNUC_UNUSED, int root, void *user, GError **error)
{
	const struct addition *addition = user;

	return mount_tree_attach(addition->tree, root, addition->mount, error);
}

/* The workspace's target comes after the mounts'. */
static const char *nth_target(const struct box_spec *spec, guint n)
{
	return n < spec->mounts->len ? ((const struct box_mount *)spec->mounts->pdata[n])->target
				     : spec->workspace_target;
}

/*
 * A mount can cover an earlier one, and a symlink can lead it off its own place. So it is first tried in a copy of the
 * sandbox's mounts, which no command sees and which goes with the visitor.
 */
static bool rehearse_addition(const struct sandbox *sandbox, int real_root, void *user, GError **error)
{
	const struct addition *addition = user;
	const struct box_spec *spec = sandbox->spec;

	if (!etc_unshare_for(spec, addition->mount, real_root, error))
		return false;
	g_autofree uint64_t *before = g_new(uint64_t, spec->mounts->len + 1);
	BOX_AUTO_FD int root = unshare(CLONE_NEWNS) == 0 ? open("/", O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

	if (root < 0)
		return box_fail_errno(error, "cannot copy the sandbox's mounts");
	for (guint i = 0; i <= spec->mounts->len; i++)
		before[i] = mount_tree_id_at(root, nth_target(spec, i));
	if (!mount_tree_attach(addition->tree, root, addition->mount, error))
		return false;
	for (guint i = 0; i <= spec->mounts->len; i++)
		if (before[i] != NO_MOUNT && before[i] != mount_tree_id_at(root, nth_target(spec, i)))
			return box_fail(error, BOX_BAD_MOUNT, "choose another target",
					"cannot mount %s at %s: it would hide the session's %s",
					addition->mount->source, addition->mount->target, nth_target(spec, i));
	return mount_tree_check_place(addition->tree, root, addition->mount, error);
}

bool live_mounts_add(struct sandbox *sandbox, const struct box_mount *mount, GError **error)
{
	static const struct visit rehearsal = { open_addition, rehearse_addition };
	static const struct visit visit = { open_addition, attach_addition };
	struct addition addition = { mount, -1 };

	/* The link would lead this mount onto the workspace. */
	if (g_strcmp0(mount->target, box_host_path(sandbox->spec)) == 0)
		return box_fail(error, BOX_BAD_MOUNT, "leave that mount out, or give it with a session's first command",
				"cannot mount anything at %s: the session's workspace is there", mount->target);
	g_autofree char *twin = box_host_path_translate(sandbox->spec, mount->target);

	/* Its twin in the workspace comes in the same request, and serves for both. */
	if (!g_str_equal(twin, mount->target))
		return true;
	if (box_spec_skill_path(sandbox->spec, mount->target))
		return skill_mounts_add(sandbox, mount, error);
	return namespaces_visit(sandbox, &rehearsal, &addition, error) &&
	       namespaces_visit(sandbox, &visit, &addition, error);
}

bool live_mounts_refresh(struct sandbox *sandbox, struct box_launch *launch, GError **error)
{
	return toolchains_refresh(sandbox, launch, error) && guards_refresh(sandbox, error) &&
	       skill_mounts_refresh(sandbox, error);
}
