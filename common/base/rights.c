#include "common/base/rights.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	NO_GROUP = 65534
};

/* These two calls report no failure, but given an invalid id they return the current one. */
static bool set_ids(uid_t uid, gid_t gid)
{
	setfsgid(gid);
	setfsuid(uid);
	return (gid_t)setfsgid(-1) == gid && (uid_t)setfsuid(-1) == uid;
}

/* The C library's setgroups would change every thread. A user namespace may forbid even a call that changes nothing. */
static bool set_groups(int count, const gid_t *groups)
{
	return getgroups(0, NULL) == count || syscall(SYS_setgroups, count, groups) == 0;
}

static void save(struct box_rights *before)
{
	if (before->saved)
		return;
	int count = getgroups(0, NULL);

	*before = (struct box_rights){ .saved = true, .uid = setfsuid(-1), .gid = setfsgid(-1) };
	before->groups = g_new(gid_t, count + 1);
	before->group_count = getgroups(count, before->groups);
}

bool box_act_as_owner(struct box_rights *before, const struct stat *st, GError **error)
{
	if (geteuid() != 0 || st->st_uid == 0) {
		box_act_as_self(before);
		return true;
	}
	save(before);
	/* `chown USER` leaves root's group on a file, which does not make the user a member of it. */
	if (set_groups(0, NULL) && set_ids(st->st_uid, st->st_gid != 0 ? st->st_gid : NO_GROUP))
		return true;
	box_fail(error, BOX_PERMISSION_DENIED, "run box as that user",
		 "cannot take on the rights of the files' owner, user id %u", st->st_uid);
	errno = EPERM;
	return false;
}

bool box_act_as_owner_of(struct box_rights *before, int fd, GError **error)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return box_fail_errno(error, "cannot find a file's owner");
	return box_act_as_owner(before, &st, error);
}

bool box_act_as_nearest_owner(struct box_rights *before, const char *path, GError **error)
{
	struct stat st;

	if (geteuid() != 0)
		return true;
	box_act_as_self(before);
	if (stat(path, &st) == 0)
		return box_act_as_owner(before, &st, error);
	g_autofree char *parent = g_path_get_dirname(path);

	return g_str_equal(parent, path) || box_act_as_nearest_owner(before, parent, error);
}

void box_act_as_self(struct box_rights *before)
{
	if (geteuid() != 0 || setfsuid(-1) == 0)
		return;
	save(before);
	if (!set_ids(0, getegid()))
		g_error("cannot take back root's rights");
}

void box_rights_restore(struct box_rights *before)
{
	int cause = errno;

	if (before->saved && !(set_ids(before->uid, before->gid) && set_groups(before->group_count, before->groups)))
		g_error("cannot take back the rights of user id %u", before->uid);
	g_free(before->groups);
	*before = (struct box_rights){ 0 };
	errno = cause;
}

void box_override_own_modes(void)
{
	g_autofree char *uid_map = g_strdup_printf("0 %u 1", geteuid());
	g_autofree char *gid_map = g_strdup_printf("0 %u 1", getegid());

	if (geteuid() != 0 && unshare(CLONE_NEWUSER) == 0 && box_write_at(AT_FDCWD, "/proc/self/uid_map", uid_map) &&
	    box_write_at(AT_FDCWD, "/proc/self/setgroups", "deny"))
		box_write_at(AT_FDCWD, "/proc/self/gid_map", gid_map);
}
