#include "common/workspace/quota.h"

#include "common/settings/layout.h"
#include "common/workspace/project-id.h"
#include "common/workspace/session-files.h"
#include "common/workspace/usage.h"

enum {
	BLOCK = 4096
};

static char **session_trees(const struct box_spec *spec, gint64 *deleted_bytes)
{
	g_autoptr(BoxSessionFiles) files = box_session_files_find(spec);

	*deleted_bytes = files ? files->deleted_bytes : 0;
	return box_capped_trees(spec, files ? files->scratch : NULL);
}

static char **store_trees(const struct box_spec *spec)
{
	g_autofree char *store = box_skills_path(spec->tenant);
	char **trees = g_new0(char *, 2);

	/* The store itself may be a symlink. */
	trees[0] = g_build_filename(store, ".", NULL);
	return trees;
}

/* The kernel also counts the /tmp and $HOME of other sessions, and they may have a tighter cap. */
static void narrow_to_project(struct box_quota *quota, const char *tree)
{
	struct box_project_state state;

	quota->is_hard = tree && box_project_state_at(tree, &state) && state.max_bytes;
	if (!quota->is_hard)
		return;
	quota->bytes = MIN(quota->bytes, state.max_bytes - state.bytes);
	if (state.max_entries)
		quota->entries = MIN(quota->entries, state.max_entries - state.entries);
}

bool box_quota_measure(struct box_quota *quota, const struct box_spec *spec, bool in_store, GError **error)
{
	gint64 deleted_bytes = 0;
	g_auto(GStrv) trees = in_store ? store_trees(spec) : session_trees(spec, &deleted_bytes);
	struct box_usage_scan scan;
	struct box_usage usage;

	if (!box_usage_scan_start(&scan, trees, NULL, NULL) || !box_usage_scan_finish(&scan, &usage))
		return box_fail_errno(error, "cannot measure the use of the disk");
	*quota = (struct box_quota){ spec, in_store, (spec->disk_mb << 20) - usage.bytes - deleted_bytes,
				     spec->disk_entries - usage.entries, false };
	narrow_to_project(quota, trees[0]);
	return true;
}

bool box_quota_check(const struct box_quota *quota, gint64 bytes, gint64 entries, const char *shown, GError **error)
{
	const char *place = quota->in_store ? "the skill store" : "the workspace, /tmp and $HOME";
	const char *hint = quota->in_store ? "the operator can remove skills, or raise --disk"
					   : "delete files that are no longer needed, or the operator can raise --disk";

	if ((bytes > 0 || entries > 0) && bytes > quota->bytes)
		return box_fail(error, BOX_NO_SPACE, hint,
				"cannot write %s: %s would be over the disk limit of %" G_GINT64_FORMAT " MiB", shown,
				place, quota->spec->disk_mb);
	if (entries > 0 && entries > quota->entries)
		return box_fail(error, BOX_NO_SPACE,
				"delete files, or the operator can raise box.limits.max_workspace_entries",
				"cannot write %s: %s would be over the disk limit of %" G_GINT64_FORMAT
				" files and directories",
				shown, place, quota->spec->disk_entries);
	return true;
}

gint64 box_quota_size_on_disk(gint64 length)
{
	return (length + BLOCK - 1) / BLOCK * BLOCK;
}
