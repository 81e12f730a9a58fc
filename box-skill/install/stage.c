#include "box-skill/install/stage.h"

#include "box-skill/install/copy.h"
#include "box-skill/install/lfs.h"
#include "box-skill/install/record.h"
#include "box-skill/install/walk.h"
#include "common/base/file.h"
#include "common/base/sync.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/skills/langbot-store.h"
#include "common/skills/skill.h"
#include "common/skills/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAGES BOX_STORE_PRIVATE "/stages"
/* LangBot's scan enters hidden directories, but none deeper than six. */
#define OUT_OF_SIGHT "_/_/_/_/_"

enum {
	MOST_SYNCED_SINGLY = 100
};

const struct box_tree_writer_limits stage_limits = { .bytes = 2ULL << 30, .entries = 200000, .depth = 64 };

/* For box's own directories, which no source's limits should count. */
static struct box_tree_writer unlimited(const struct stage *stage, int root)
{
	return (struct box_tree_writer){ .root = root,
					 .uid = stage->tree.uid,
					 .gid = stage->tree.gid,
					 .limits = { G_MAXUINT64, G_MAXUINT64, G_MAXUINT64 } };
}

/* What root makes belongs to the owner of the store, or of the nearest directory above it that exists. */
static bool open_store(struct stage *stage, GError **error)
{
	g_autofree char *existing = g_strdup(stage->store_path);
	BOX_AUTO_FD int base = -1;
	struct stat st;

	while ((base = open(existing, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 && errno == ENOENT) {
		g_autofree char *missing = existing;

		existing = g_path_get_dirname(missing);
	}
	if (base < 0 || fstat(base, &st) < 0)
		return box_fail_errno(error, "cannot open %s", existing);
	stage->tree.uid = geteuid() == 0 ? st.st_uid : (uid_t)-1;
	stage->tree.gid = st.st_gid;
	struct box_tree_writer tree = unlimited(stage, base);
	const char *rest = box_path_beneath(stage->store_path, existing);

	stage->store = box_tree_directory(&tree, *rest ? rest : ".", error);
	return stage->store >= 0;
}

static int claim(int home, const char *name, int how)
{
	BOX_AUTO_FD int fd = openat(home, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, how)) == 0 ? g_steal_fd(&fd) : -1;
}

/* box_remove_tree moves directories upwards as it goes, so the packages go first, while they are out of sight. */
static void discard(int home, const char *name)
{
	g_autofree char *path = g_build_filename(name, OUT_OF_SIGHT, "..", NULL);
	BOX_AUTO_FD int holder = box_open_beneath(home, path, O_PATH);

	if (holder >= 0)
		box_remove_tree(holder, "_");
	box_remove_tree(home, name);
}

/* A stage that nobody holds is a dead process's. */
static void sweep(int home)
{
	g_autoptr(GPtrArray) names = box_list_directory(home);

	for (guint i = 0; names && i < names->len; i++) {
		BOX_AUTO_FD int abandoned = claim(home, names->pdata[i], LOCK_EX | LOCK_NB);

		if (abandoned >= 0)
			discard(home, names->pdata[i]);
	}
}

static bool make_scratch(struct stage *stage, GError **error)
{
	struct box_tree_writer tree = unlimited(stage, stage->store);
	g_autofree char *path = g_build_filename(STAGES, stage->name, OUT_OF_SIGHT, NULL);

	stage->path = g_build_filename(stage->store_path, path, NULL);
	stage->home = box_tree_directory(&tree, STAGES, error);
	if (stage->home < 0)
		return false;
	/* Held until the new stage is claimed, or another's sweep could take it. */
	BOX_AUTO_FD int turn = claim(stage->home, ".", LOCK_EX);

	if (turn < 0)
		return box_fail_errno(error, "cannot lock " STAGES);
	sweep(stage->home);
	stage->directory = box_tree_directory(&tree, path, error);
	if (stage->directory < 0)
		return false;
	stage->claim = claim(stage->home, stage->name, LOCK_EX);
	return stage->claim >= 0 || box_fail_errno(error, "cannot lock %s", path);
}

static bool prepare(struct stage *stage, const char *tenant, bool needs_room, GError **error)
{
	g_autoptr(GError) failure = NULL;

	if (!open_store(stage, error))
		return false;
	box_quota_hold_configured_store(&stage->quota, tenant);
	if (make_scratch(stage, &failure) || (!needs_room && box_error_is(failure, BOX_NO_SPACE)))
		return true;
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

static struct stage *open_stage(const char *tenant, bool needs_room, GError **error)
{
	if (!box_config_require_enabled("changing skills", error))
		return NULL;
	g_autoptr(Stage) stage = g_new0(struct stage, 1);

	stage->store = stage->directory = stage->home = stage->claim = stage->lock = -1;
	stage->store_path = box_skills_path(tenant);
	stage->name = g_uuid_string_random();
	stage->tree.limits = stage_limits;
	if (prepare(stage, tenant, needs_room, error))
		return g_steal_pointer(&stage);
	g_prefix_error(error, "the store %s: ", stage->store_path);
	return NULL;
}

struct stage *stage_open(const char *tenant, GError **error)
{
	return open_stage(tenant, true, error);
}

struct stage *stage_open_to_remove(const char *tenant, GError **error)
{
	return open_stage(tenant, false, error);
}

void stage_free(struct stage *stage)
{
	box_close_fd(&stage->lock);
	if (stage->home >= 0)
		discard(stage->home, stage->name);
	box_quota_release(&stage->quota);
	box_close_fd(&stage->claim);
	box_close_fd(&stage->home);
	box_close_fd(&stage->directory);
	box_close_fd(&stage->store);
	g_free(stage->store_path);
	g_free(stage->path);
	g_free(stage->name);
	g_free(stage->lfs_repository);
	g_free(stage);
}

int stage_directory(const struct stage *stage, const char *path, GError **error)
{
	struct box_tree_writer scratch = unlimited(stage, stage->directory);

	return box_tree_directory(&scratch, path, error);
}

struct box_skill *stage_copy(struct stage *stage, int source, const char *path, const char *slot, GError **error)
{
	g_autofree char *staged_path = g_build_filename(stage->path, slot, NULL);
	BOX_AUTO_FD int package = stage_directory(stage, slot, error);

	stage->tree.root = package;
	stage->synced = false;
	if (package < 0 ||
	    !copy_package(&stage->tree, source, path, g_str_equal(path, ".") ? slot : path, stage->store, error))
		return NULL;
	bool whole = stage->lfs_repository
			     ? lfs_fetch_files(stage->directory, slot, stage->lfs_repository, &stage->tree, error)
			     : lfs_refuse_pointers(stage->directory, slot, error);

	return whole ? box_skill_load(package, staged_path, error) : NULL;
}

bool stage_lock(struct stage *stage, GError **error)
{
	if (stage->lock < 0)
		stage->lock = claim(stage->store, BOX_STORE_PRIVATE, LOCK_EX);
	/* Where there was no room even for that directory, no other change has a stage either. */
	return stage->lock >= 0 || (stage->directory < 0 && errno == ENOENT) ||
	       box_fail_errno(error, "cannot lock the store %s", stage->store_path);
}

void stage_unlock(struct stage *stage)
{
	box_close_fd(&stage->lock);
}

static bool refuse_existing(const char *name, const char *path, GError **error)
{
	return box_fail(error, BOX_SKILL_EXISTS, "give --force to replace it", "%s already exists, in %s", name, path);
}

static bool check_findable(const char *directory, GError **error)
{
	return !box_store_passes_over(directory, true) ||
	       box_fail(error, BOX_BAD_SKILL, "choose another name",
			"skills are not looked for in a directory named %s", directory);
}

static bool check_ours(const char *directory, GError **error)
{
	return !box_langbot_store_holds(directory) ||
	       box_fail(error, BOX_PERMISSION_DENIED, "change or delete it in LangBot",
			"a skill of that name is in LangBot's own store, which box only reads");
}

/* Only a package that does not load may be replaced under a name that is not its own. */
static bool check_vacant(const struct stage *stage, const char *name, bool replace, GError **error)
{
	g_autofree char *path = g_build_filename(stage->store_path, name, NULL);
	BOX_AUTO_FD int occupant = openat(stage->store, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (!check_findable(name, error))
		return false;
	if (occupant < 0)
		return true;
	g_autofree char *entry = box_skill_find_entry(occupant);
	g_autoptr(BoxSkill) other = entry ? box_skill_load(occupant, path, NULL) : NULL;

	if (!entry || other)
		return box_fail(error, BOX_SKILL_EXISTS, "move that away, or remove it",
				"%s cannot be installed: %s already exists, and holds %s%s", name, path,
				other ? "the skill " : "something else", other ? other->name : "");
	return replace || refuse_existing(name, path, error);
}

char *stage_place(const struct stage *stage, const GPtrArray *installed, const char *name, bool replace, GError **error)
{
	const struct box_skill *skill = box_skills_named(installed, name);

	if (skill && !check_ours(skill->path, error))
		return NULL;
	if (skill)
		return replace || refuse_existing(name, skill->path, error)
			       ? g_strdup(box_path_beneath(skill->path, stage->store_path))
			       : NULL;
	return check_vacant(stage, name, replace, error) ? g_strdup(name) : NULL;
}

static int open_parent(const struct stage *stage, const char *directory)
{
	g_autofree char *parent = g_path_get_dirname(directory);

	return box_open_beneath(stage->store, parent, O_PATH | O_DIRECTORY);
}

static bool sync_entry(const struct walk_entry *entry, void *user G_GNUC_UNUSED, GError **error)
{
	return (S_ISDIR(entry->st.st_mode) ? box_sync_directory(entry->fd) : fsync(entry->fd) == 0) ||
	       box_fail_errno(error, "cannot write %s to disk", entry->path);
}

/* Each fsync flushes the disk's cache, while one syncfs waits for all that sandboxes have written too. */
static bool sync_slot(struct stage *stage, const char *slot, GError **error)
{
	if (stage->tree.entries <= MOST_SYNCED_SINGLY)
		return walk_package(stage->directory, slot, sync_entry, NULL, error);
	stage->synced = stage->synced || syncfs(stage->directory) == 0;
	return stage->synced || box_fail_errno(error, "cannot write %s to disk", slot);
}

/* Both ends of a rename, before the package that it took out of the store is deleted. */
static bool sync_move(const struct stage *stage, int parent, GError **error)
{
	return (box_sync_directory(parent) && (stage->directory < 0 || box_sync_directory(stage->directory))) ||
	       box_fail_errno(error, "cannot write the change in %s to disk", stage->store_path);
}

static bool move_in(const struct stage *stage, const char *slot, const char *directory, bool replace, GError **error)
{
	g_autofree char *name = g_path_get_basename(directory);
	BOX_AUTO_FD int parent = open_parent(stage, directory);
	bool exists = faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;

	if (!exists && !check_findable(directory, error))
		return false;
	if (exists && !replace)
		return refuse_existing(directory, stage->store_path, error);
	/* A plain rename cannot replace a directory that holds anything, and works on every file system. */
	if (renameat2(stage->directory, slot, parent, name, exists ? RENAME_EXCHANGE : 0) == 0)
		return sync_move(stage, parent, error);
	if (errno == EINVAL)
		return box_fail(error, BOX_FAILED, "remove the skill, then install it",
				"the file system of %s cannot replace a directory in one step", stage->store_path);
	return box_fail_errno(error, "cannot put %s in %s", directory, stage->store_path);
}

bool stage_commit(struct stage *stage, const char *slot, const char *directory, bool replace, json_t *origin,
		  GError **error)
{
	struct box_tree_writer store = unlimited(stage, stage->store);

	if (!stage_lock(stage, error))
		return false;
	bool moved = sync_slot(stage, slot, error) &&
		     record_prepare(&store, directory, stage->directory, slot, origin, error) &&
		     move_in(stage, slot, directory, replace, error);

	/* Unsettled, the record is read correctly all the same. */
	record_settle(stage->store, directory, NULL);
	if (moved)
		box_remove_tree(stage->directory, slot);
	return moved;
}

static void prune(const struct stage *stage, const char *directory)
{
	g_autofree char *outer = g_path_get_dirname(directory);
	g_autofree char *name = g_path_get_basename(outer);
	BOX_AUTO_FD int parent = open_parent(stage, outer);

	if (!g_str_equal(outer, ".") && unlinkat(parent, name, AT_REMOVEDIR) == 0)
		prune(stage, outer);
}

/* Its SKILL.md goes last, so that what a killed process leaves can still be removed by name. */
static bool erase_package(int parent, const char *name)
{
	BOX_AUTO_FD int package = box_open_directory(parent, name);
	g_autofree char *entry = package < 0 ? NULL : box_skill_find_entry(package);
	g_autoptr(GPtrArray) names = entry ? box_list_directory(package) : NULL;

	for (guint i = 0; names && i < names->len; i++)
		if (!g_str_equal(names->pdata[i], entry) && !box_remove_tree(package, names->pdata[i]))
			return false;
	return (!entry || names) && box_remove_tree(parent, name);
}

bool stage_take_out(const struct stage *stage, int parent, const char *name)
{
	g_autofree char *slot = g_uuid_string_random();

	if (stage->directory >= 0 && renameat(parent, name, stage->directory, slot) == 0)
		return true;
	return (stage->directory < 0 || errno == ENOSPC || errno == EDQUOT) && erase_package(parent, name);
}

bool stage_remove(struct stage *stage, const char *directory, GError **error)
{
	if (!check_ours(directory, error) || !stage_lock(stage, error))
		return false;
	g_autofree char *name = g_path_get_basename(directory);
	BOX_AUTO_FD int parent = open_parent(stage, directory);

	if (parent < 0 || !stage_take_out(stage, parent, name))
		return box_fail_errno(error, "cannot remove %s from %s", directory, stage->store_path);
	if (!sync_move(stage, parent, error))
		return false;
	record_remove(stage->store, directory);
	prune(stage, directory);
	return true;
}
