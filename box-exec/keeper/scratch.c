#include "box-exec/keeper/scratch.h"

#include "box-exec/limits/record.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
	ROOM_TO_START = 64 /* in blocks, and in inodes */
};

static char *parent_path(const struct sandbox *sandbox)
{
	return g_build_filename(sandbox->spec->private_path, "sandboxes", NULL);
}

static int open_locked(int parent, const char *name)
{
	BOX_AUTO_FD int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0)
		return -1;
	errno = ENOENT;
	return st.st_nlink > 0 ? g_steal_fd(&fd) : -1;
}

static struct scratch_count remove_unlocked(int parent)
{
	g_autoptr(GPtrArray) names = box_list_directory(parent);
	struct scratch_count count = { 0 };

	for (guint i = 0; names && i < names->len; i++) {
		BOX_AUTO_FD int leftover = open_locked(parent, names->pdata[i]);

		if (leftover >= 0 && record_remove_cgroups(leftover))
			box_remove_tree(parent, names->pdata[i]);
		count.leftovers += leftover >= 0;
		count.in_use += leftover < 0;
	}
	return count;
}

/* Btrfs has no fixed number of inodes, and reports none. */
static bool is_nearly_full(int directory)
{
	struct statvfs disk;

	return fstatvfs(directory, &disk) == 0 &&
	       (disk.f_bavail < ROOM_TO_START || (disk.f_files > 0 && disk.f_favail < ROOM_TO_START));
}

bool scratch_create(struct sandbox *sandbox, GError **error)
{
	g_autofree char *path = parent_path(sandbox);
	BOX_AUTO_FD int parent = box_open_private_directory(path, error);
	guint64 random;

	if (parent < 0)
		return false;
	/* Leftovers usually wait until the sandbox has started, but they may be what keeps it from starting. */
	if (is_nearly_full(parent))
		remove_unlocked(parent);
	/* Another keeper may take a new directory for a leftover before it is locked. */
	do {
		if (getrandom(&random, sizeof(random), 0) < 0)
			return box_fail_errno(error, "cannot get a random number");
		g_free(sandbox->id);
		sandbox->id = g_strdup_printf("%016" G_GINT64_MODIFIER "x", random);
		if (mkdirat(parent, sandbox->id, 0700) < 0)
			return box_fail_errno(error, "cannot make a directory in %s", path);
		sandbox->scratch = open_locked(parent, sandbox->id);
	} while (sandbox->scratch < 0 && (errno == ENOENT || errno == EWOULDBLOCK));
	sandbox->scratch_path = g_build_filename(path, sandbox->id, NULL);
	return sandbox->scratch >= 0 || box_fail_errno(error, "cannot lock %s", sandbox->scratch_path);
}

/*
 * Freeing a directory's block can take milliseconds, as it does with `discard`. That is put off for as long as the
 * directory is open, so each is left open, and the keeper's exit pays for it when no client is waiting any more.
 */
void scratch_empty(const struct sandbox *sandbox)
{
	g_autoptr(GPtrArray) names = box_list_directory(sandbox->scratch);

	for (guint i = 0; names && i < names->len; i++) {
		(void)openat(sandbox->scratch, names->pdata[i], O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (!g_str_equal(names->pdata[i], RECORD_NAME))
			box_remove_tree(sandbox->scratch, names->pdata[i]);
	}
}

void scratch_remove(struct sandbox *sandbox)
{
	if (sandbox->scratch_path && sandbox->scratch >= 0) {
		scratch_empty(sandbox);
		unlinkat(sandbox->scratch, RECORD_NAME, 0);
		box_remove_tree(AT_FDCWD, sandbox->scratch_path);
	}
	g_clear_pointer(&sandbox->scratch_path, g_free);
	g_clear_pointer(&sandbox->id, g_free);
}

struct scratch_count scratch_remove_leftovers(const struct sandbox *sandbox)
{
	g_autofree char *path = parent_path(sandbox);
	BOX_AUTO_FD int parent = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return remove_unlocked(parent);
}

bool scratch_has_more_than(const struct sandbox *sandbox, guint sandboxes)
{
	g_autofree char *path = parent_path(sandbox);
	g_autoptr(GDir) parent = g_dir_open(path, 0, NULL);
	guint seen = 0;

	while (parent && seen <= sandboxes && g_dir_read_name(parent))
		seen++;
	return seen > sandboxes;
}
