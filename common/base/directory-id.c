#include "common/base/directory-id.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

/* An overlay copies a directory when something in it first changes, and the copy has a birth of its own. */
static bool has_lasting_birth(const char *path, const struct statx *st)
{
	struct statfs fs;

	return (st->stx_mask & STATX_BTIME) && statfs(path, &fs) == 0 && fs.f_type != OVERLAYFS_SUPER_MAGIC;
}

/* ext4 gives the inode of a removed directory to the very next one, so the number alone will not do. */
char *box_directory_id(const char *path)
{
	struct statx st;

	if (!path || statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_INO | STATX_BTIME, &st) < 0 ||
	    !S_ISDIR(st.stx_mode))
		return NULL;
	struct statx_timestamp birth = has_lasting_birth(path, &st) ? st.stx_btime : (struct statx_timestamp){ 0 };

	return g_strdup_printf("%u.%u:%llu:%lld.%09u", st.stx_dev_major, st.stx_dev_minor,
			       (unsigned long long)st.stx_ino, (long long)birth.tv_sec, birth.tv_nsec);
}

/* A file system may get another device number each time that it is mounted, so at the same path that is left out. */
bool box_same_directory(const char *id, const char *path, const char *other_id, const char *other_path)
{
	if (!id || !other_id)
		return false;
	if (g_strcmp0(path, other_path) == 0)
		return g_str_equal(id + strcspn(id, ":"), other_id + strcspn(other_id, ":"));
	return g_str_equal(id, other_id);
}
