#include "common/settings/history.h"

#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/settings/config.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static char *entry_path(const char *list, const char *name)
{
	return g_build_filename(box_config_string("local.host_root"), BOX_PRIVATE_DIRECTORY, "history-1", list, name,
				NULL);
}

static char *written_entry(const char *path)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);

	return entry_path("written", digest);
}

static bool exists(const char *entry)
{
	struct stat st;

	return lstat(entry, &st) == 0;
}

/* Each entry is a symlink, which is made whole by one call and takes no block. */
static bool add(const char *entry, const char *value, GError **error)
{
	g_autofree char *list = g_path_get_dirname(entry);
	g_auto(BoxRights) rights = { 0 };

	return box_act_as_nearest_owner(&rights, list, error) &&
	       ((g_mkdir_with_parents(list, 0755) == 0 && (symlink(value, entry) == 0 || errno == EEXIST)) ||
		box_fail_errno(error, "cannot keep a record in %s", list));
}

static void forget_removed(void)
{
	g_autofree char *path = entry_path("written", NULL);
	BOX_AUTO_FD int list = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	g_autoptr(GPtrArray) names = list < 0 ? NULL : box_list_directory(list);

	for (guint i = 0; names && i < names->len; i++)
		if (faccessat(list, names->pdata[i], F_OK, 0) < 0 && errno == ENOENT)
			unlinkat(list, names->pdata[i], 0);
}

bool box_history_note_written(const char *path, GError **error)
{
	g_autofree char *entry = written_entry(path);

	/* For one new entry in 256. */
	if (g_str_has_suffix(entry, "00"))
		forget_removed();
	return add(entry, path, error);
}

bool box_history_has_written(const char *path)
{
	g_autofree char *entry = written_entry(path);

	return exists(entry);
}

char *box_history_find_written(const char *path)
{
	g_autofree char *parent = g_path_get_dirname(path);

	if (box_history_has_written(path))
		return g_strdup(path);
	return g_str_equal(parent, path) ? NULL : box_history_find_written(parent);
}

bool box_history_note_tenant(const char *tenant, GError **error)
{
	g_autofree char *entry = entry_path("tenants", tenant);

	return exists(entry) || add(entry, tenant, error);
}

bool box_history_has_tenant(const char *tenant)
{
	g_autofree char *entry = entry_path("tenants", tenant);

	return exists(entry);
}

/* A link that stays in the directory that the sandbox had gives away nothing more. */
char *box_history_explain_link(const struct box_route *route)
{
	for (guint i = 0; i < route->links->len; i++) {
		g_autofree char *parent = g_path_get_dirname(route->links->pdata[i]);
		g_autofree char *written = box_history_find_written(parent);

		if (written && !box_path_beneath(route->resolved, written))
			return g_strdup_printf("it leads through a symlink in the workspace or writable mount %s, "
					       "which a command could have left there",
					       written);
	}
	return NULL;
}
