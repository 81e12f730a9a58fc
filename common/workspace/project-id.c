#include "common/workspace/project-id.h"

#include "common/base/file.h"
#include "common/base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <linux/quota.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DRAFT_PREFIX ".box-link-"
#define VOLUME_HINT "use XFS or ext4 mounted with prjquota; `box doctor` gives the commands"

enum {
	/* People and container engines count up from small numbers, and Kubernetes from 2^20. */
	FIRST_ID = 1 << 30,
	ID_TRIES = 16,
	DRAFT_DIGITS = 8,
};

static bool control(int fd, unsigned command, guint32 id, void *data)
{
	return syscall(SYS_quotactl_fd, fd, QCMD(command, PRJQUOTA), id, data) == 0;
}

bool box_project_supported(const char *directory, GError **error)
{
	BOX_AUTO_FD int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct fs_quota_statv status = { .qs_version = FS_QSTATV_VERSION1 };
	struct box_project_state state;

	if (fd < 0)
		return box_fail_errno(error, "cannot open %s", directory);
	if (!control(fd, Q_XGETQSTATV, 0, &status) || !(status.qs_flags & FS_QUOTA_PDQ_ENFD))
		return box_fail(error, BOX_FAILED, VOLUME_HINT, "the file system of %s enforces no project quotas",
				directory);
	return box_project_get_state(fd, FIRST_ID, &state) ||
	       box_fail(error, BOX_PERMISSION_DENIED, "run box as root, with CAP_SYS_ADMIN and in no user namespace",
			"box may not set the project quotas of %s: %s", directory, g_strerror(errno));
}

bool box_project_get_state(int fd, guint32 id, struct box_project_state *state)
{
	struct if_dqblk quota = { 0 };

	/* XFS has no entry for an id without files or limits. */
	if (!control(fd, Q_GETQUOTA, id, &quota) && errno != ENOENT)
		return false;
	*state = (struct box_project_state){ id, (gint64)quota.dqb_curspace, (gint64)quota.dqb_curinodes,
					     (gint64)quota.dqb_bhardlimit * QIF_DQBLKSIZE,
					     (gint64)quota.dqb_ihardlimit };
	return true;
}

bool box_project_state_at(const char *directory, struct box_project_state *state)
{
	BOX_AUTO_FD int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	guint32 id = box_project_id_of(fd);

	return id && box_project_get_state(fd, id, state);
}

bool box_project_set_limits(int fd, guint32 id, gint64 bytes, gint64 entries)
{
	struct if_dqblk quota = { .dqb_bhardlimit = bytes / QIF_DQBLKSIZE,
				  .dqb_ihardlimit = entries,
				  .dqb_valid = QIF_LIMITS };

	return control(fd, Q_SETQUOTA, id, &quota);
}

static bool is_listed(const char *list, guint32 id)
{
	g_autofree char *text = NULL, *number = g_strdup_printf("%u", id);

	return g_file_get_contents(list, &text, NULL, NULL) && strstr(text, number);
}

/* At random, since others who choose ids share no lock with box. */
guint32 box_project_unused_id(int fd)
{
	for (int i = 0; i < ID_TRIES; i++) {
		guint32 id = g_random_int_range(FIRST_ID, G_MAXINT32);
		struct box_project_state state;

		if (!box_project_get_state(fd, id, &state))
			return 0;
		if (!state.bytes && !state.entries && !state.max_bytes && !state.max_entries &&
		    !is_listed("/etc/projid", id) && !is_listed("/etc/projects", id))
			return id;
	}
	errno = EBUSY;
	return 0;
}

guint32 box_project_id_of(int fd)
{
	struct fsxattr attributes;

	return ioctl(fd, FS_IOC_FSGETXATTR, &attributes) == 0 ? attributes.fsx_projid : 0;
}

/* Such as a label of SELinux's. By these names the calls reach the links themselves. */
static bool copy_attributes(int from_link, int to_link)
{
	g_autofree char *from = g_strdup_printf("/proc/self/fd/%d", from_link);
	g_autofree char *to = g_strdup_printf("/proc/self/fd/%d", to_link);
	g_autofree char *names = g_malloc(XATTR_LIST_MAX), *value = g_malloc(XATTR_SIZE_MAX);
	ssize_t length = listxattr(from, names, XATTR_LIST_MAX);

	for (const char *name = names; name - names < length; name += strlen(name) + 1) {
		ssize_t size = getxattr(from, name, value, XATTR_SIZE_MAX);

		if (size < 0 || setxattr(to, name, value, size, 0) < 0)
			return false;
	}
	return length >= 0;
}

/* Returns whether it has changed the directory. Someone else may be changing it meanwhile. */
static bool remake_link(int directory, const char *name)
{
	struct stat old, st;

	if (fstatat(directory, name, &old, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISLNK(old.st_mode) || old.st_nlink > 1)
		return false;
	BOX_AUTO_FD int original = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	g_autofree char *target = box_read_link(original, "");
	g_autofree char *draft = g_strdup_printf(DRAFT_PREFIX "%0*x", DRAFT_DIGITS, g_random_int());

	if (!target || symlinkat(target, directory, draft) < 0)
		return false;
	BOX_AUTO_FD int link = openat(directory, draft, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (fstat(link, &st) < 0 || !S_ISLNK(st.st_mode) || st.st_nlink > 1 ||
	    fchownat(link, "", old.st_uid, old.st_gid, AT_EMPTY_PATH) < 0 || !copy_attributes(original, link) ||
	    utimensat(directory, draft, (struct timespec[]){ old.st_atim, old.st_mtim }, AT_SYMLINK_NOFOLLOW) < 0 ||
	    fstatat(directory, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !box_same_file(&old, &st) ||
	    renameat(directory, draft, directory, name) < 0)
		unlinkat(directory, draft, 0);
	return true;
}

/* A process that was killed in remake_link has left it. */
static void remove_if_draft(const struct box_walk *walk)
{
	if (!S_ISLNK(walk->st.st_mode) || !g_str_has_prefix(walk->name, DRAFT_PREFIX))
		return;
	const char *digits = walk->name + strlen(DRAFT_PREFIX);

	if (strspn(digits, "0123456789abcdef") == DRAFT_DIGITS && !digits[DRAFT_DIGITS])
		unlinkat(walk->directory, walk->name, 0);
}

/* A symlink takes no ioctl. Left in another project than its directory's, it would not count and could not be renamed.
 */
static void remake_links(int directory)
{
	g_autoptr(GPtrArray) names = box_list_directory(directory);
	struct stat before;
	bool changed = false;

	if (!names || fstat(directory, &before) < 0)
		return;
	for (guint i = 0; i < names->len; i++)
		changed |= remake_link(directory, names->pdata[i]);
	if (changed)
		futimens(directory, (struct timespec[]){ before.st_atim, before.st_mtim });
}

static bool mark(int fd, bool is_directory, guint32 id)
{
	guint32 inherit = id && is_directory ? FS_XFLAG_PROJINHERIT : 0;
	struct fsxattr attributes;

	if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
		return false;
	if (attributes.fsx_projid == id && (attributes.fsx_xflags & FS_XFLAG_PROJINHERIT) == inherit)
		return true;
	attributes.fsx_projid = id;
	attributes.fsx_xflags = (attributes.fsx_xflags & ~FS_XFLAG_PROJINHERIT) | inherit;
	if (ioctl(fd, FS_IOC_FSSETXATTR, &attributes) < 0)
		return false;
	if (is_directory)
		remake_links(fd);
	return true;
}

bool box_project_mark(int directory, guint32 id)
{
	return mark(directory, true, id);
}

/* Fails with ENOENT for what needs no mark: a mount, a special file, or one that has gone. */
static int open_entry(const struct box_walk *walk)
{
	errno = walk->failure ? walk->failure : ENOENT;
	if (!S_ISDIR(walk->st.st_mode) && !S_ISREG(walk->st.st_mode))
		return -1;
	int kind = S_ISDIR(walk->st.st_mode) ? O_DIRECTORY : O_NONBLOCK | O_NOCTTY;
	int fd = box_openat2(walk->directory, walk->name, O_RDONLY | kind, 0, RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS);

	if (fd < 0 && (errno == EXDEV || errno == ELOOP))
		errno = ENOENT;
	return fd;
}

/* A directory is marked before it is listed, so that what is made in it meanwhile is not missed. */
bool box_project_mark_tree(int tree, guint32 id, box_project_filter *may_take, const void *user, GError **error)
{
	g_autofree char *path = box_path_of(tree);
	g_auto(BoxWalk) walk = { 0 };

	box_walk_start(&walk, tree, ".", path ? path : ".");
	do {
		remove_if_draft(&walk);
		BOX_AUTO_FD int fd = open_entry(&walk);
		bool is_directory = S_ISDIR(walk.st.st_mode);

		if (fd < 0 && errno == ENOENT)
			continue;
		guint32 present = fd < 0 ? 0 : box_project_id_of(fd);

		if (present && present != id && !may_take(present, user))
			return box_fail(error, BOX_BUSY, "give the sandbox a directory that is in no other project",
					"%s is already in the project %u", walk.path, present);
		if (fd < 0 || !mark(fd, is_directory, id) ||
		    (is_directory && !box_walk_enter_fd(&walk, g_steal_fd(&fd)) && errno != ENOENT))
			return box_fail_errno(error, "cannot put %s under a quota", walk.path);
	} while (box_walk_next(&walk));
	return true;
}

void box_project_unmark_tree(int tree, guint32 id)
{
	g_auto(BoxWalk) walk = { 0 };

	box_walk_start(&walk, tree, ".", "");
	do {
		remove_if_draft(&walk);
		BOX_AUTO_FD int fd = open_entry(&walk);

		if (fd >= 0 && walk.depth > 0 && box_project_id_of(fd) == id)
			mark(fd, S_ISDIR(walk.st.st_mode), 0);
		if (fd >= 0 && S_ISDIR(walk.st.st_mode))
			box_walk_enter_fd(&walk, g_steal_fd(&fd));
	} while (box_walk_next(&walk));
	if (box_project_id_of(tree) == id)
		box_project_mark(tree, 0);
}

bool box_statfs_uncapped(const char *directory, struct statfs *fs)
{
	BOX_AUTO_FD int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct box_project_state state;
	struct stat st, above;

	if (fd < 0)
		return statfs(directory, fs) == 0;
	/* An operator's own project is the disk, as far as box is concerned. */
	while (box_project_id_of(fd) >= FIRST_ID) {
		BOX_AUTO_FD int below = g_steal_fd(&fd);

		fd = box_openat2(below, "..", O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_XDEV);
		if (fstat(below, &st) < 0 || fstat(fd, &above) < 0 || box_same_file(&st, &above))
			return box_project_state_at(directory, &state) && !state.max_bytes && fstatfs(below, fs) == 0;
	}
	return fstatfs(fd, fs) == 0;
}
