#include "box-exec/confine/skill-mounts.h"

#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/namespaces.h"
#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/spec/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define EXACTLY (RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS)

enum {
	TMPFS_BYTES = 64 << 10,
	BATCH = 128,      /* each holds a descriptor */
	SPARE_ROUNDS = 8, /* for mounts inside mounts, and for a store that changes meanwhile */
};

struct batch {
	const struct box_mount *mounts[BATCH];
	int trees[BATCH]; /* -1 where the source has gone */
	guint count;
};

static int open_mount_point(const struct box_spec *spec, int root)
{
	g_autofree char *path = g_build_filename(spec->workspace_target, BOX_SKILLS_DIRECTORY, NULL);

	return box_openat2(root, path, O_PATH | O_DIRECTORY, 0, EXACTLY);
}

/*
 * -1 if it is not mounted. The workspace may itself be on a tmpfs, and a symlink can send a read-only mount of another
 * tmpfs to this place. Ours is written to, so its size tells it from those.
 */
static int open_tmpfs(const struct box_spec *spec, int root)
{
	BOX_AUTO_FD int tmpfs = open_mount_point(spec, root);
	struct statfs filesystem;
	struct statx st;

	if (tmpfs < 0 || fstatfs(tmpfs, &filesystem) < 0 || statx(tmpfs, "", AT_EMPTY_PATH, 0, &st) < 0)
		return -1;
	bool mounted = (st.stx_attributes & STATX_ATTR_MOUNT_ROOT) && filesystem.f_type == TMPFS_MAGIC &&
		       (filesystem.f_flags & ST_RDONLY) && filesystem.f_blocks * filesystem.f_bsize == TMPFS_BYTES;

	return mounted ? g_steal_fd(&tmpfs) : -1;
}

static bool has_gone(const struct box_mount *mount, struct stat *st)
{
	*st = (struct stat){ 0 };
	return lstat(mount->source, st) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* A mount keeps its inode in use, so a directory that has replaced it cannot have the same number. */
static bool is_current(const struct box_spec *spec, int tmpfs, const struct box_mount *mount)
{
	const char *place = box_spec_skill_path(spec, mount->target);
	BOX_AUTO_FD int seen = tmpfs < 0 ? -1 : box_openat2(tmpfs, place, O_PATH, 0, EXACTLY);
	struct stat source, st;

	if (has_gone(mount, &source))
		return seen < 0 || strchr(place, '/');
	return seen >= 0 && fstat(seen, &st) == 0 && box_same_file(&st, &source);
}

/* From the host's side, since the sandbox's may be read-only. Root makes it as the workspace's owner. */
static bool make_mount_point(const struct sandbox *sandbox, GError **error)
{
	g_autofree char *own = g_build_filename(sandbox->scratch_path, "workspace", NULL);
	const char *path = sandbox->spec->workspace ? sandbox->spec->workspace : own;
	BOX_AUTO_FD int workspace =
		box_openat2(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, path == own ? 0 : RESOLVE_NO_SYMLINKS);
	g_auto(BoxRights) rights = { 0 };

	if (workspace < 0)
		return box_fail_errno(error, "cannot open the workspace %s", path);
	if (!box_act_as_owner_of(&rights, workspace, error))
		return false;
	if (mkdirat(workspace, BOX_SKILLS_DIRECTORY, 0755) < 0 && errno != EEXIST)
		return box_fail_errno(error, "cannot make %s/" BOX_SKILLS_DIRECTORY ", where skills are mounted", path);
	box_rights_restore(&rights);
	return box_check_skills_mount_point(path, error);
}

static bool open_trees(const struct sandbox *sandbox, void *user, GError **error)
{
	struct batch *batch = user;
	struct stat st;

	for (guint i = 0; i < batch->count; i++) {
		batch->trees[i] = -1;
		if (!has_gone(batch->mounts[i], &st) &&
		    (batch->trees[i] = mount_tree_open_mount(batch->mounts[i], namespaces_identity(sandbox), error)) <
			    0)
			return false;
	}
	return true;
}

static int open_or_mount_tmpfs(const struct box_spec *spec, int root)
{
	int mounted = open_tmpfs(spec, root);

	if (mounted >= 0)
		return mounted;
	BOX_AUTO_FD int point = open_mount_point(spec, root);
	g_autofree char *size = g_strdup_printf("%d", TMPFS_BYTES);
	BOX_AUTO_FD int tmpfs = point < 0 ? -1 : mount_tree_new_tmpfs(size);

	return tmpfs >= 0 && mount_tree_seal(tmpfs) && mount_tree_move(tmpfs, point, "") ? g_steal_fd(&tmpfs) : -1;
}

/* Processes that are using it keep it. */
static void take_down(int tmpfs, const char *place)
{
	g_autofree char *parent_path = g_path_get_dirname(place), *name = g_path_get_basename(place);
	BOX_AUTO_FD int parent = box_openat2(tmpfs, parent_path, O_PATH | O_DIRECTORY, 0, EXACTLY);

	if (parent >= 0 && fchdir(parent) == 0)
		mount_tree_detach(name);
}

static bool replace(int tmpfs, int unsealed, const char *place, const struct box_mount *mount, int tree, GError **error)
{
	struct stat st;

	take_down(tmpfs, place);
	if (!strchr(place, '/')) {
		box_remove_tree(unsealed, place);
		/* mount_tree_attach would make it too, but at the price of a grace period for each. */
		if (tree >= 0 && fstat(tree, &st) == 0 && S_ISDIR(st.st_mode))
			mkdirat(unsealed, place, 0755);
	}
	return tree < 0 ||
	       mount_tree_attach(tree, tmpfs, &(struct box_mount){ mount->source, (char *)place, false }, error);
}

static bool attach_trees(const struct sandbox *sandbox, int root, void *user, GError **error)
{
	const struct batch *batch = user;
	BOX_AUTO_FD int tmpfs = open_or_mount_tmpfs(sandbox->spec, root);
	BOX_AUTO_FD int unsealed = tmpfs < 0 ? -1 : mount_tree_open_unsealed(tmpfs);

	if (unsealed < 0)
		return box_fail_errno(error, "cannot mount %s/" BOX_SKILLS_DIRECTORY, sandbox->spec->workspace_target);
	for (guint i = 0; i < batch->count; i++) {
		const struct box_mount *mount = batch->mounts[i];
		const char *place = box_spec_skill_path(sandbox->spec, mount->target);

		if (!replace(tmpfs, unsealed, place, mount, batch->trees[i], error))
			return false;
	}
	return true;
}

static bool mount_batch(const struct sandbox *sandbox, struct batch *batch, GError **error)
{
	static const struct visit visit = { open_trees, attach_trees };

	return make_mount_point(sandbox, error) && namespaces_visit(sandbox, &visit, batch, error);
}

bool skill_mounts_add(const struct sandbox *sandbox, const struct box_mount *mount, GError **error)
{
	return mount_batch(sandbox, &(struct batch){ .mounts = { mount }, .count = 1 }, error);
}

static void collect_stale(const struct sandbox *sandbox, const GPtrArray *skills, struct batch *batch)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/root", sandbox->pid);
	BOX_AUTO_FD int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	BOX_AUTO_FD int tmpfs = root < 0 ? -1 : open_tmpfs(sandbox->spec, root);

	for (guint i = 0; i < skills->len && batch->count < BATCH; i++)
		if (!is_current(sandbox->spec, tmpfs, skills->pdata[i]))
			batch->mounts[batch->count++] = skills->pdata[i];
}

bool skill_mounts_refresh(const struct sandbox *sandbox, GError **error)
{
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(sandbox->spec);

	for (guint round = 0; skills->len > 0; round++) {
		struct batch batch = { 0 };

		collect_stale(sandbox, skills, &batch);
		if (batch.count == 0)
			break;
		if (round > skills->len / BATCH + SPARE_ROUNDS)
			return box_fail(error, BOX_BAD_MOUNT, "try again when nothing is changing it",
					"cannot keep %s mounted at %s", batch.mounts[0]->source,
					batch.mounts[0]->target);
		if (!mount_batch(sandbox, &batch, error))
			return false;
	}
	return true;
}
