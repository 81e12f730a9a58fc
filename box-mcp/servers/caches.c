#include "box-mcp/servers/caches.h"

#include "box-mcp/servers/registry.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define STAMP ".used"

enum {
	SECONDS_PER_DAY = 86400
};

/* Whoever removes a cache removes its stamp under the lock, so a stamp without a name is opened anew. */
static int lock_stamp(int caches, const char *name, int lock)
{
	g_autofree char *stamp = g_strconcat(name, STAMP, NULL);

	for (;;) {
		BOX_AUTO_FD int fd = openat(caches, stamp, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
		struct stat st;

		if (fd < 0 || flock(fd, lock) < 0 || fstat(fd, &st) < 0)
			return -1;
		if (st.st_nlink > 0)
			return g_steal_fd(&fd);
	}
}

static bool remove_cache(int caches, const char *name, GError **error)
{
	g_autofree char *stamp = g_strconcat(name, STAMP, NULL);

	if (!box_remove_tree(caches, name) && errno != ENOENT)
		return box_fail_errno(error, "cannot remove the cache %s", name);
	unlinkat(caches, stamp, 0);
	return true;
}

/* A cache that has no stamp yet gets one now, and so a whole term. */
static bool prune_one(int caches, const char *name, double days, bool *removed, GError **error)
{
	BOX_AUTO_FD int stamp = lock_stamp(caches, name, LOCK_EX | LOCK_NB);
	struct stat st;

	if (stamp < 0 || fstat(stamp, &st) < 0)
		return errno == EWOULDBLOCK || box_fail_errno(error, "cannot examine the cache %s", name);
	*removed = days == 0 || difftime(time(NULL), st.st_mtime) >= days * SECONDS_PER_DAY;
	return !*removed || remove_cache(caches, name, error);
}

/* `servers` is NULL where none is registered. */
static bool prune_kind(const char *kind, const json_t *servers, double days, json_t *pruned, const char *tenant_flag,
		       GError **error)
{
	BOX_AUTO_FD int caches = registry_open_directory(kind, tenant_flag, error);
	g_autoptr(GPtrArray) names = caches < 0 ? NULL : box_list_directory(caches);

	if (!names)
		return caches >= 0 && box_fail_errno(error, "cannot list the servers' caches");
	for (guint i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];
		bool removed = false, gone = servers && !json_object_get(servers, name);

		if (!g_str_has_suffix(name, STAMP) && !prune_one(caches, name, gone ? 0 : days, &removed, error))
			return false;
		if (removed)
			json_array_append_new(pruned, json_sprintf("%s/%s", kind, name));
	}
	return true;
}

json_t *caches_prune(double days, const char *tenant_flag, GError **error)
{
	json_auto_t *servers = registry_load(tenant_flag, error);
	json_auto_t *pruned = json_array();

	return servers && prune_kind("cache", servers, days, pruned, tenant_flag, error) &&
			       prune_kind("run-cache", NULL, days, pruned, tenant_flag, error)
		       ? json_incref(pruned)
		       : NULL;
}

/* Only a new cache adds to their number, and its server is about to spend longer on downloads. */
static void make_room(const char *tenant_flag)
{
	g_autoptr(GError) trouble = NULL;
	json_auto_t *pruned = caches_prune(CACHES_UNUSED_DAYS, tenant_flag, &trouble);

	if (!pruned)
		box_warn("unused caches were not pruned: %s", trouble->message);
}

char *caches_hold(const char *kind, const char *name, const char *tenant_flag, GError **error)
{
	static int held = -1;
	BOX_AUTO_FD int caches = registry_open_directory(kind, tenant_flag, error);
	g_autofree char *parent = caches < 0 ? NULL : registry_place(kind, tenant_flag, error);

	if (!parent)
		return NULL;
	box_close_fd(&held);
	held = lock_stamp(caches, name, LOCK_SH);
	if (held >= 0 && futimens(held, NULL) == 0 && mkdirat(caches, name, 0700) == 0) {
		make_room(tenant_flag);
	} else if (errno != EEXIST) {
		box_fail_errno(error, "cannot make the server's cache in %s", parent);
		return NULL;
	}
	return g_build_filename(parent, name, NULL);
}

bool caches_forget(const char *name, const char *tenant_flag, GError **error)
{
	BOX_AUTO_FD int caches = registry_open_directory("cache", tenant_flag, error);

	return caches >= 0 && remove_cache(caches, name, error);
}
