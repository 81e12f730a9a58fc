#include "box-exec/confine/etc-cache.h"

#include "box-exec/confine/etc-rule.h"
#include "box-exec/confine/file-list.h"
#include "box-exec/confine/stamps.h"
#include "common/base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
	LARGEST_STAMPS = 64 << 20,
	/* A cache must not take the last of the room that a sandbox needs to start. */
	SPARE_BYTES = 128 << 20,
	SPARE_INODES = 16384,
};

/* Nothing is synced, so after a crash an edition may be damaged. Hence none outlasts the boot. */
static GString *new_heading(void)
{
	GString *boot = box_read_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64);

	return g_string_prepend(boot ? boot : g_string_new(NULL), BOX_VERSION "\n");
}

static int lock_edition(int cache, const char *name, int how)
{
	BOX_AUTO_FD int edition = openat(cache, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return edition >= 0 && flock(edition, how | LOCK_NB) == 0 ? g_steal_fd(&edition) : -1;
}

bool etc_cache_is_fresh(int edition)
{
	g_autoptr(GString) heading = new_heading();
	g_autoptr(GString) stamps = box_read_at(edition, "stamps", LARGEST_STAMPS);

	return stamps && stamps->len > heading->len && g_str_has_prefix(stamps->str, heading->str) &&
	       stamps_hold(stamps->str + heading->len, stamps->len - heading->len) &&
	       faccessat(edition, "etc", F_OK, 0) == 0;
}

/* These two return the edition's name, and leave its descriptor open for the lock's sake. */
static char *hold_current(int cache, int *unchecked)
{
	g_autofree char *name = box_read_link(cache, "current");
	int edition = name ? lock_edition(cache, name, LOCK_SH) : -1;

	if (unchecked)
		*unchecked = edition;
	if (edition >= 0 && (unchecked || etc_cache_is_fresh(edition)))
		return g_steal_pointer(&name);
	box_close_fd(&edition);
	return NULL;
}

static bool fill(int edition)
{
	g_autoptr(GString) stamps = new_heading();
	g_autoptr(GPtrArray) files = etc_rule_select(stamps);
	BOX_AUTO_FD int fd = openat(edition, "stamps", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd >= 0 && file_list_write(files, edition, "etc") && box_write_all(fd, stamps->str, stamps->len);
}

static char *hold_new(int cache)
{
	g_autofree char *name = g_strdup_printf("%" G_GINT64_MODIFIER "x", g_get_real_time());
	int edition = mkdirat(cache, name, 0700) == 0 ? lock_edition(cache, name, LOCK_SH) : -1;

	if (edition >= 0 && fill(edition) && symlinkat(name, cache, "current") == 0)
		return g_steal_pointer(&name);
	box_close_fd(&edition);
	box_remove_tree(cache, name);
	return NULL;
}

static void remove_unused(int cache)
{
	g_autoptr(GPtrArray) names = box_list_directory(cache);

	unlinkat(cache, "current", 0);
	for (guint i = 0; names && i < names->len; i++) {
		BOX_AUTO_FD int edition = lock_edition(cache, names->pdata[i], LOCK_EX);

		if (edition >= 0)
			box_remove_tree(cache, names->pdata[i]);
	}
}

/* Btrfs has no fixed number of inodes, and reports none. */
static bool has_room(int cache)
{
	struct statvfs disk;

	return fstatvfs(cache, &disk) == 0 && disk.f_bavail * disk.f_frsize >= SPARE_BYTES &&
	       (disk.f_files == 0 || disk.f_favail >= SPARE_INODES);
}

static char *renew(int cache)
{
	BOX_AUTO_FD int lock = openat(cache, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
		return NULL;
	char *name = hold_current(cache, NULL); /* another keeper may have been quicker */

	if (name)
		return name;
	remove_unused(cache);
	return has_room(cache) ? hold_new(cache) : NULL;
}

char *etc_cache_get(const char *private_path, int *unchecked)
{
	g_autofree char *path = g_build_filename(private_path, "etc-1", NULL);
	BOX_AUTO_FD int cache = box_open_private_directory(path, NULL);

	if (cache < 0)
		return NULL;
	g_autofree char *name = hold_current(cache, unchecked);

	if (!name)
		name = renew(cache);
	return name ? g_build_filename(path, name, "etc", NULL) : NULL;
}
