#include "box-exec/keeper/mounts.h"

#include "box-exec/keeper/directories.h"
#include "box-exec/keeper/session.h"
#include "box-exec/keeper/state.h"

static void plan_withdrawals(const struct box_spec *wanted, GQueue *changes)
{
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(keeper.sandbox.spec);

	for (guint i = skills->len; i-- > 0;) {
		const struct box_mount *skill = skills->pdata[i];

		if (!box_spec_find_mount(wanted, skill->target))
			g_queue_push_tail(changes, box_mount_new("", skill->target, false));
	}
}

void mounts_plan(const struct box_spec *wanted, bool only_these_skills, GQueue *changes)
{
	/* A command that is running may be using the others, so then they stay until a later request. */
	if (only_these_skills && g_hash_table_size(keeper.commands) == 0)
		plan_withdrawals(wanted, changes);
	for (guint i = 0; i < wanted->mounts->len; i++) {
		const struct box_mount *mount = wanted->mounts->pdata[i];
		const struct box_mount *present = box_spec_find_mount(keeper.sandbox.spec, mount->target);

		if (!present || !box_mount_equal(present, mount))
			g_queue_push_tail(changes, box_mount_new(mount->source, mount->target, mount->writable));
	}
}

bool mounts_commit(const struct box_mount *change, GError **error)
{
	struct box_spec *spec = keeper.sandbox.spec;

	if (!*change->source) {
		g_ptr_array_remove(spec->mounts, (void *)box_spec_find_mount(spec, change->target));
		return true;
	}
	box_spec_set_mount(spec, change);
	session_describe_enforcement();
	directories_hold();
	return session_save(error);
}
