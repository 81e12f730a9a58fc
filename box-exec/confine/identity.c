#include "box-exec/confine/identity.h"

#include "box-exec/confine/view.h"
#include "common/base/file.h"
#include "common/spec/system-paths.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_GROUP 65534

/* In a rootless container, only a few ids do. */
static bool uid_exists(uid_t uid)
{
	g_autoptr(GString) map = box_read_at(AT_FDCWD, "/proc/self/uid_map", 1 << 16);

	for (char *at = map ? map->str : ""; *at;) {
		guint64 range[3]; /* first, first outside, count */

		for (size_t i = 0; i < G_N_ELEMENTS(range); i++)
			range[i] = g_ascii_strtoull(at, &at, 10);
		if (uid >= range[0] && uid - range[0] < range[2])
			return true;
		at += *at != '\0';
	}
	return !map; /* a missing map is reported, with its cause, by whatever needs it next */
}

bool identity_choose(const char *workspace, struct identity *identity, GError **error)
{
	struct stat owner = { 0 };

	*identity = (struct identity){ .from_root = geteuid() == 0, .uid = geteuid(), .gid = getegid() };
	if (!identity->from_root)
		return true;
	if (workspace && stat(workspace, &owner) < 0)
		return box_fail(error, BOX_BAD_MOUNT, NULL, "cannot mount %s: %s", workspace, g_strerror(errno));
	if (owner.st_uid != 0) {
		identity->uid = owner.st_uid;
		identity->gid = owner.st_gid != 0 ? owner.st_gid : NO_GROUP;
	} else {
		/* Even without capabilities, uid 0 would read root's files and be exempt from RLIMIT_NPROC. */
		identity->uid = identity->gid = BOX_FIRST_UNUSED_ID + getpid();
	}
	if (!uid_exists(identity->uid))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, IDENTITY_HINT,
				"cannot run the sandbox as user id %u: box is root only in a user namespace, such as a "
				"rootless container, which lacks that id",
				identity->uid);
	return true;
}

static int open_process(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d", pid);

	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

unsigned identity_inside(const struct identity *identity)
{
	return identity->root_inside ? 0 : VIEW_ID;
}

bool identity_map(const struct identity *identity, pid_t child, GError **error)
{
	BOX_AUTO_FD int process = open_process(child);
	g_autofree char *uid_map = g_strdup_printf("%u %u 1", identity_inside(identity), identity->uid);
	g_autofree char *gid_map = g_strdup_printf("%u %u 1", identity_inside(identity), identity->gid);

	if (process < 0 || !box_write_at(process, "uid_map", uid_map))
		return box_fail_errno(error, "cannot write the sandbox's uid map");
	if ((!identity->from_root && !box_write_at(process, "setgroups", "deny")) ||
	    !box_write_at(process, "gid_map", gid_map))
		return box_fail_errno(error, "cannot write the sandbox's gid map");
	return true;
}

bool identity_assume(const struct identity *identity, GError **error)
{
	unsigned id = identity_inside(identity);

	if (identity->from_root && (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0))
		return box_fail_errno(error, "cannot change to the sandbox's user");
	return true;
}

static void append_unchanged(GString *map, guint32 first, guint32 end)
{
	if (first < end)
		g_string_append_printf(map, "%u %u %u\n", first, first, end - first);
}

/* The other ids stay mapped, because nobody may write to a file whose owner or group is not. */
static bool write_swap(int process, const char *name, guint32 one, guint32 other)
{
	g_autoptr(GString) map = g_string_new(NULL);

	g_string_append_printf(map, "%u %u 1\n", one, other);
	if (one != other)
		g_string_append_printf(map, "%u %u 1\n", other, one);
	append_unchanged(map, 0, MIN(one, other));
	append_unchanged(map, MIN(one, other) + 1, MAX(one, other));
	append_unchanged(map, MAX(one, other) + 1, G_MAXUINT32);
	return box_write_at(process, name, map->str);
}

static int do_nothing(void *unused G_GNUC_UNUSED)
{
	return 0;
}

/* Only a process can make a user namespace. This one copies nothing, and holds the namespace until it is reaped. */
int identity_open_swap(const struct identity *identity, const struct stat *file)
{
	static _Alignas(16) char stack[16384];
	pid_t holder =
		clone(do_nothing, stack + sizeof(stack), CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES, NULL);

	if (holder < 0)
		return -1;
	BOX_AUTO_FD int process = open_process(holder);
	bool mapped = process >= 0 && write_swap(process, "uid_map", file->st_uid, identity->uid) &&
		      write_swap(process, "gid_map", file->st_uid == 0 ? 0 : file->st_gid, identity->gid);
	int namespace = mapped ? openat(process, "ns/user", O_RDONLY | O_CLOEXEC) : -1;
	int cause = errno;

	TEMP_FAILURE_RETRY(waitpid(holder, NULL, __WALL));
	errno = cause;
	return namespace;
}
