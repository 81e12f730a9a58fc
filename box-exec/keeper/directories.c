#include "box-exec/keeper/directories.h"

#include "box-exec/keeper/session.h"
#include "box-exec/keeper/state.h"
#include "common/base/directory-id.h"
#include "common/base/file.h"
#include "common/base/json.h"

#include <fcntl.h>

static const char hint[] = "end the session with `box session stop`, and the next command starts a new one";

/* It says where the workspace has gone, and keeps its inode from being used again. */
static int workspace = -1;

void directories_hold(void)
{
	struct box_spec *spec = keeper.sandbox.spec;

	if (workspace < 0 && spec->workspace)
		workspace = open(spec->workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
	box_spec_identify(spec);
}

static bool is_at(const char *target, const char *path)
{
	g_autofree char *id = box_directory_id(path);

	return id && g_strcmp0(id, box_json_string(keeper.sandbox.spec->directories, target)) == 0;
}

static bool fail_as_replaced(const char *what, const char *path, GError **error)
{
	return box_fail(error, BOX_SESSION_CONFLICT, hint,
			"%s of the session \"%s\", %s, has been moved, removed or replaced", what,
			keeper.sandbox.spec->session, path);
}

/*
 * When another directory has taken the old path, a caller who does not name the new one may mean either. The disk
 * watch goes by path, so it cannot follow.
 */
static bool follow_workspace(const struct box_spec *wanted, bool *moved, GError **error)
{
	struct box_spec *spec = keeper.sandbox.spec;

	if (workspace < 0 || is_at(spec->workspace_target, spec->workspace))
		return true;
	g_autofree char *path = box_path_of(workspace);
	bool is_meant = box_json_contains(wanted->given, "workspace")
				? g_strcmp0(wanted->workspace, path) == 0
				: !g_file_test(spec->workspace, G_FILE_TEST_EXISTS);

	if (!is_meant || keeper.disk || !is_at(spec->workspace_target, path) || !g_utf8_validate(path, -1, NULL))
		return fail_as_replaced("the workspace", spec->workspace, error);
	g_free(spec->workspace);
	spec->workspace = g_steal_pointer(&path);
	*moved = true;
	return true;
}

/* Another directory at another path is for box_spec_check_agreement to refuse. */
static bool follow_mount(struct box_mount *mount, const struct box_mount *asked, bool *moved, GError **error)
{
	bool same_path = g_str_equal(mount->source, asked->source);

	if (!is_at(mount->target, asked->source))
		return !same_path || fail_as_replaced("a mount", mount->source, error);
	if (!same_path) {
		g_free(mount->source);
		mount->source = g_strdup(asked->source);
		*moved = true;
	}
	return true;
}

static bool follow_all(const struct box_spec *wanted, bool by_path, bool *moved, GError **error)
{
	const struct box_spec *spec = keeper.sandbox.spec;

	/* This caller may have another config than the one that started the session. */
	json_object_update_missing(spec->protected, wanted->protected);
	if (!follow_workspace(wanted, moved, error))
		return false;
	for (guint i = 0; i < spec->mounts->len; i++) {
		struct box_mount *mount = spec->mounts->pdata[i];
		const struct box_mount *asked = box_spec_find_mount(wanted, mount->target);

		if (!asked && by_path && box_path_beneath(mount->target, BOX_WORKSPACE))
			asked = mount;
		if (asked && json_object_get(spec->directories, mount->target) &&
		    !follow_mount(mount, asked, moved, error))
			return false;
	}
	return true;
}

/* LangBot's requests are left alone: nobody there could stop a session that refuses them. */
bool directories_follow(const struct box_spec *wanted, bool by_path, GError **error)
{
	bool moved = false;

	return !wanted->recorded || (follow_all(wanted, by_path, &moved, error) && (!moved || session_save(error)));
}
