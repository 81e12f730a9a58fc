#include "box-exec/limits/disk/quota.h"

#include "box-exec/limits/disk/refusals.h"
#include "common/base/file.h"
#include "common/spec/writable-root.h"
#include "common/workspace/project.h"
#include "common/workspace/session-files.h"
#include "common/workspace/usage.h"

#include <mntent.h>
#include <stdio.h>
#include <unistd.h>

enum {
	/* XFS refuses a new name while there is less room than it might need for that. */
	NEARLY_FULL_BYTES = 512 << 10,
	CAP_PER_NEARLY_FULL = 4,
};

struct part {
	struct box_project *project;
	dev_t device;
	int refusals;
};

struct disk_quota {
	GArray *parts;
	GError *gap; /* why it is not whole; else NULL */
	guint64 refusals;
};

static struct part *part_at(const struct disk_quota *quota, guint index)
{
	return &g_array_index(quota->parts, struct part, index);
}

/* A sandbox can write to what the host has mounted in its workspace. */
static bool check_mounts(const char *tree, GError **error)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	bool found = false;

	if (!mounts)
		return box_fail_errno(error, "cannot list the mounts");
	for (const struct mntent *mount; !found && (mount = getmntent(mounts));) {
		const char *rest = box_path_beneath(mount->mnt_dir, tree);

		found = rest && *rest && !hasmntopt(mount, MNTOPT_RO);
		if (found)
			box_fail(error, BOX_FAILED, "unmount it, or make it read-only", "%s is a mount",
				 mount->mnt_dir);
	}
	endmntent(mounts);
	return !found;
}

/* A file has one project, so what is the sandbox's alone joins that of its workspace. */
static bool cover(struct disk_quota *quota, const struct sandbox *sandbox, const char *tree, GError **error)
{
	const struct box_spec *spec = sandbox->spec;
	bool is_scratch = box_path_beneath(tree, sandbox->scratch_path);
	struct box_project_state state;
	struct stat st;

	if (stat(tree, &st) < 0)
		return is_scratch || box_fail_errno(error, "cannot examine %s", tree);
	for (guint i = 0; is_scratch && i < quota->parts->len; i++)
		if (part_at(quota, i)->device == st.st_dev)
			return box_project_add(part_at(quota, i)->project, tree, error);
	struct box_project *project =
		box_project_hold(spec->private_path, tree, spec->disk_mb, spec->disk_entries, error);

	if (!project)
		return false;
	struct part part = { project, st.st_dev, box_project_state(project, &state) ? refusals_listen(state.id) : -1 };

	g_array_append_val(quota->parts, part);
	if (quota->parts->len > 1)
		return box_fail(error, BOX_FAILED, "keep the workspace and box.local.host_root on one file system",
				"%s needs a quota of its own", is_scratch ? "the sandbox's /tmp" : tree);
	return is_scratch || check_mounts(tree, error);
}

bool disk_quota_is_possible(const struct sandbox *sandbox)
{
	/* Commands on the host could leave a project, and those on another machine are in none. */
	if (!sandbox->abilities->isolates || !sandbox->abilities->live_mounts || !sandbox->init)
		return false;
	g_auto(GStrv) trees = box_capped_trees(sandbox->spec, sandbox->scratch_path);

	for (char **tree = trees; *tree; tree++)
		if (box_project_supported(*tree, NULL))
			return true;
	return false;
}

struct disk_quota *disk_quota_new(const struct sandbox *sandbox)
{
	g_auto(GStrv) trees = box_capped_trees(sandbox->spec, sandbox->scratch_path);
	struct disk_quota *quota = g_new0(struct disk_quota, 1);

	quota->parts = g_array_new(FALSE, FALSE, sizeof(struct part));
	if (sandbox->spec->session)
		mkdirat(sandbox->scratch, BOX_TOOLS_TMP, 0700);
	for (char **tree = trees; *tree; tree++) {
		/* overlayfs renames files from its work directory to the upper one, so both must be in the project. */
		if (box_path_beneath(*tree, sandbox->scratch_path) && g_str_has_suffix(*tree, "/" BOX_ROOT_CHANGES))
			*strrchr(*tree, '/') = '\0';
		cover(quota, sandbox, *tree, quota->gap ? NULL : &quota->gap);
	}
	return quota;
}

void disk_quota_free(struct disk_quota *quota)
{
	for (guint i = 0; i < quota->parts->len; i++) {
		box_close_fd(&part_at(quota, i)->refusals);
		box_project_release(part_at(quota, i)->project);
	}
	g_array_unref(quota->parts);
	g_clear_error(&quota->gap);
	g_free(quota);
}

bool disk_quota_is_whole(const struct disk_quota *quota)
{
	return !quota->gap;
}

static struct disk_quota_mark measure(const struct disk_quota *quota)
{
	struct disk_quota_mark mark = { .refusals = quota->refusals };
	struct box_project_state state;

	for (guint i = 0; i < quota->parts->len; i++) {
		if (!box_project_state(part_at(quota, i)->project, &state))
			continue;
		mark.bytes += state.bytes;
		mark.entries += state.entries;
		mark.full |=
			state.entries >= state.max_entries ||
			state.max_bytes - state.bytes < MIN(NEARLY_FULL_BYTES, state.max_bytes / CAP_PER_NEARLY_FULL);
	}
	return mark;
}

struct disk_quota_mark disk_quota_mark(struct disk_quota *quota)
{
	for (guint i = 0; i < quota->parts->len; i++) {
		guint heard = refusals_take(part_at(quota, i)->refusals);

		quota->refusals += heard;
		box_project_refresh(part_at(quota, i)->project, heard > 0);
	}
	return measure(quota);
}

/* When a project is full, XFS announces a refusal even for a deletion, which it then makes all the same. */
bool disk_quota_was_hit(struct disk_quota *quota, const struct disk_quota_mark *before, bool failed)
{
	struct disk_quota_mark now = disk_quota_mark(quota);
	bool refused = now.refusals > before->refusals;

	if (failed)
		return refused || now.full;
	return refused && (!before->full || now.bytes > before->bytes || now.entries > before->entries);
}

void disk_quota_describe(const struct disk_quota *quota, json_t *description)
{
	if (quota->gap)
		json_array_append_new(
			json_object_get(description, "warnings"),
			json_pack("{so ss?}", "problem",
				  json_sprintf("no one quota holds the disk cap, since %s", quota->gap->message), "fix",
				  box_error_hint(quota->gap)));
	else
		json_object_set_new(json_object_get(description, "limits"), "disk", json_string("quota"));
}

json_t *disk_quota_usage(const struct disk_quota *quota)
{
	struct disk_quota_mark now = measure(quota);

	return json_pack("{sI sI si}", "bytes", (json_int_t)now.bytes, "entries", (json_int_t)now.entries,
			 "deleted_bytes", 0);
}
