#include "box-skill/environment/shelf.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/sync.h"
#include "common/settings/layout.h"
#include "common/skills/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

enum {
	VERSION = 1,
	MAX_RECORD = 1 << 20,
};

json_t *shelf_read_record(const char *tenant, const char *name)
{
	g_autofree char *store = box_skills_path(tenant);
	g_autofree char *path = g_build_filename(store, BOX_ENVIRONMENTS, name, BOX_ENVIRONMENT_RECORD, NULL);
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, MAX_RECORD);
	json_auto_t *record = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;

	return box_json_int(record, "version") == VERSION ? json_incref(record) : NULL;
}

char *shelf_prepare(const struct stage *stage, const char *name, GError **error)
{
	g_autofree char *place = g_build_filename(name, BOX_ENVIRONMENT_VENV, NULL);
	BOX_AUTO_FD int venv = stage_directory(stage, place, error);
	char *path = venv < 0 ? NULL : box_path_of(venv);

	if (venv >= 0 && !path)
		box_fail_errno(error, "cannot find %s in %s", place, stage->path);
	return path;
}

/* It is private, since an option such as the address of an index can hold a password. */
static bool write_record(const struct stage *stage, const char *name, json_t *record)
{
	g_autofree char *path = g_build_filename(name, BOX_ENVIRONMENT_RECORD, NULL);
	BOX_AUTO_FD int file = box_openat2(stage->directory, path, O_WRONLY | O_CREAT | O_EXCL, 0600,
					   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);

	json_object_set_new(record, "version", json_integer(VERSION));
	return file >= 0 && (geteuid() != 0 || fchown(file, stage->tree.uid, stage->tree.gid) == 0) &&
	       json_dumpfd(record, file, 0) == 0 && syncfs(file) == 0;
}

bool shelf_commit(const struct stage *stage, const char *name, json_t *record, GError **error)
{
	struct box_tree_writer store = {
		.root = stage->store, .uid = stage->tree.uid, .gid = stage->tree.gid, .limits = stage_limits
	};
	BOX_AUTO_FD int shelf = box_tree_directory(&store, BOX_ENVIRONMENTS, error);

	if (shelf < 0)
		return false;
	bool exists = faccessat(shelf, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;

	return (write_record(stage, name, record) &&
		renameat2(stage->directory, name, shelf, name, exists ? RENAME_EXCHANGE : 0) == 0 &&
		box_sync_directory(shelf)) ||
	       box_fail_errno(error, "cannot put the environment of %s in %s", name, stage->store_path);
}

bool shelf_remove(const struct stage *stage, const char *name, GError **error)
{
	if (!box_skill_check_name(name, NULL))
		return true;
	BOX_AUTO_FD int shelf = box_openat2(stage->store, BOX_ENVIRONMENTS, O_PATH | O_DIRECTORY, 0,
					    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);

	return (shelf >= 0 && stage_take_out(stage, shelf, name)) || errno == ENOENT ||
	       box_fail_errno(error, "cannot remove the environment of %s from %s", name, stage->store_path);
}
