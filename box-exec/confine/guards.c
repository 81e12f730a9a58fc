#include "box-exec/confine/guards.h"

#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/namespaces.h"
#include "common/base/file.h"
#include "common/spec/protect.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/statvfs.h>

struct work {
	GPtrArray *guards;
	struct stat *sources;
};

static int open_target(int root, const struct box_mount *guard)
{
	return box_openat2(root, guard->target, O_PATH | O_NOFOLLOW, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

static bool shows(int target, const struct stat *source)
{
	struct stat st;

	return fstat(target, &st) == 0 && box_same_file(&st, source);
}

static bool is_held(int target, const struct box_mount *guard)
{
	struct statx st;
	struct statvfs mount;

	return statx(target, "", AT_EMPTY_PATH, 0, &st) == 0 && (st.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
	       (guard->writable || (fstatvfs(target, &mount) == 0 && (mount.f_flag & ST_RDONLY)));
}

static bool are_all_held(const struct sandbox *sandbox, const GPtrArray *guards)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root", sandbox->pid);
	BOX_AUTO_FD int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (guint i = 0; i < guards->len; i++) {
		BOX_AUTO_FD int target = open_target(root, guards->pdata[i]);

		if (target < 0 || !is_held(target, guards->pdata[i]))
			return false;
	}
	return true;
}

static bool examine_sources(const struct sandbox *sandbox G_GNUC_UNUSED, void *user, GError **error)
{
	struct work *work = user;

	for (guint i = 0; i < work->guards->len; i++) {
		const struct box_mount *guard = work->guards->pdata[i];

		if (lstat(guard->source, &work->sources[i]) < 0)
			return box_fail_errno(error, "cannot protect %s", guard->source);
	}
	return true;
}

/*
 * A copy of what the sandbox already sees keeps that mount's id-mapping and all that is mounted beneath it. The deepest
 * goes first, so that it also holds for a process whose working directory is in the mount that a later guard covers.
 */
static bool attach(const struct sandbox *sandbox G_GNUC_UNUSED, int root, void *user, GError **error)
{
	const struct work *work = user;

	for (guint i = 0; i < work->guards->len; i++) {
		const struct box_mount *guard = work->guards->pdata[i];
		BOX_AUTO_FD int target = open_target(root, guard);

		if (target < 0 || !shows(target, &work->sources[i]))
			return box_fail(
				error, BOX_BAD_MOUNT, "move it out of the directories that the sandbox can write",
				"cannot protect %s: the sandbox cannot reach it at %s", guard->source, guard->target);
		if (is_held(target, guard))
			continue;
		BOX_AUTO_FD int tree = mount_tree_open(target, "", guard->writable ? TREE_WRITABLE : TREE_READ_ONLY);

		if (tree < 0 || !mount_tree_move(tree, target, ""))
			return box_fail_errno(error, "cannot protect %s", guard->source);
	}
	return true;
}

bool guards_refresh(const struct sandbox *sandbox, GError **error)
{
	static const struct visit visit = { examine_sources, attach };
	g_autoptr(GPtrArray) guards = box_protect_plan(sandbox->spec, true, error);

	if (!guards || guards->len == 0 || are_all_held(sandbox, guards))
		return guards != NULL;
	g_autofree struct stat *sources = g_new(struct stat, guards->len);

	return namespaces_visit(sandbox, &visit, &(struct work){ guards, sources }, error);
}
