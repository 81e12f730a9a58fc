#include "box-exec/backends/docker/guards.h"

#include "common/base/file.h"
#include "common/spec/protect.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The descriptor keeps the inode's number from going to a newer file. */
struct held {
	int source;
	bool writable;
};

static GHashTable *held_by_target;

static void free_held(void *held)
{
	box_close_fd(&((struct held *)held)->source);
	g_free(held);
}

bool guards_plan(const struct box_spec *spec, GPtrArray *binds, GError **error)
{
	g_autoptr(GPtrArray) guards = box_protect_plan(spec, true, error);

	g_clear_pointer(&held_by_target, g_hash_table_unref);
	held_by_target = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_held);
	while (guards && guards->len > 0) {
		struct box_mount *guard = g_ptr_array_steal_index(guards, guards->len - 1);
		struct held held = { open(guard->source, O_PATH | O_NOFOLLOW | O_CLOEXEC), guard->writable };

		g_hash_table_insert(held_by_target, g_strdup(guard->target), g_memdup2(&held, sizeof(held)));
		g_ptr_array_add(binds, guard);
		if (!g_utf8_validate(guard->source, -1, NULL))
			return box_fail(error, BOX_BAD_MOUNT, "rename it", "cannot protect %s: its path is not UTF-8",
					guard->source);
	}
	return guards != NULL;
}

static bool is_held(const struct box_mount *guard)
{
	const struct held *held = g_hash_table_lookup(held_by_target, guard->target);
	struct stat then, now;

	return held && (guard->writable || !held->writable) && fstat(held->source, &then) == 0 &&
	       lstat(guard->source, &now) == 0 && box_same_file(&then, &now);
}

static bool check_part(const struct box_spec *spec, unsigned int parts, bool may_be_new, GError **error)
{
	g_autoptr(GPtrArray) guards = box_protect_plan_part(spec, parts, error);

	for (guint i = 0; guards && i < guards->len; i++) {
		const struct box_mount *guard = guards->pdata[i];

		if (!is_held(guard) && (!may_be_new || g_hash_table_contains(held_by_target, guard->target)))
			return box_fail(error, BOX_BAD_MOUNT, "end the session with `box session stop`",
					"cannot protect %s: it is new or was replaced, and the docker backend cannot "
					"change a mount while the session runs",
					guard->source);
	}
	return guards != NULL;
}

/* The keeper watches a repository that is newer than the container (box-exec/keeper/undo.h). */
bool guards_check(const struct box_spec *spec, GError **error)
{
	return check_part(spec, BOX_GUARDS_OWN | BOX_GUARDS_ASKED, false, error) &&
	       (!spec->project || check_part(spec, BOX_GUARDS_ALL, true, error));
}
