#include "box-checkpoint/upkeep/gone.h"

#include "box-checkpoint/store/store.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

/* A store is renamed before it is deleted, so that a crash leaves no half of one for a new workspace to find. */
#define DOOMED ".doomed"

static bool is_gone(const struct store *store)
{
	struct stat st;

	return stat(store->workspace_path, &st) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

static bool remove_doomed(int parent, const char *name, GError **error)
{
	return box_remove_tree(parent, name) || errno == ENOENT ||
	       box_fail_errno(error, "cannot remove the checkpoints in %s", name);
}

static bool remove_store(int parent, const char *name, GError **error)
{
	g_autofree char *doomed = g_strconcat(name, DOOMED, NULL);

	if (!remove_doomed(parent, doomed, error))
		return false;
	if (renameat(parent, name, parent, doomed) < 0 || !box_sync_directory(parent))
		return box_fail_errno(error, "cannot remove the checkpoints in %s", name);
	return remove_doomed(parent, doomed, error);
}

bool gone_find(const char *tenant, const char *only, bool remove, json_t *workspaces, GError **error)
{
	g_autofree char *parent_path = store_parent_path();
	BOX_AUTO_FD int parent = box_open_directory(AT_FDCWD, parent_path);
	g_autoptr(GPtrArray) names = parent < 0 ? NULL : box_list_directory(parent);

	if (!names)
		return errno == ENOENT || box_fail_errno(error, "cannot list %s", parent_path);
	for (guint i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];

		if (g_str_has_suffix(name, DOOMED)) {
			if (!remove_doomed(parent, name, error))
				return false;
			continue;
		}
		g_autofree char *path = g_build_filename(parent_path, name, NULL);
		g_autoptr(GError) failure = NULL;
		g_autoptr(Store) store = store_open_path(path, &failure);

		if (!store && remove && !box_error_is(failure, BOX_BUSY))
			box_warn("%s", failure->message);
		if (!store || g_strcmp0(store->tenant, tenant) != 0 || !is_gone(store))
			continue;
		if (only && !g_str_equal(only, store->workspace_path))
			continue;
		if (remove && !remove_store(parent, name, error))
			return false;
		json_array_append_new(workspaces, box_json_text(store->workspace_path));
	}
	return true;
}
