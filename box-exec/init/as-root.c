#include "box-exec/init/as-root.h"

#include "box-exec/init/lift.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What a call names by a path, and perhaps by a directory before that. */
struct place {
	int parent; /* or a negative errno */
	const char *name;
	char path[PATH_MAX];
};

/* Returns the arguments that follow. */
static const __u64 *find_place(const struct caller *caller, const __u64 *args, bool has_directory, struct place *place)
{
	int directory = has_directory ? (int)*args++ : AT_FDCWD;

	place->name = "";
	place->parent = caller_read_path(caller, *args, place->path);
	if (place->parent == 0)
		place->parent = caller_open_parent(caller, directory, place->path, &place->name);
	return args + 1;
}

static void leave_place(const struct place *place)
{
	if (place->parent >= 0)
		close(place->parent);
}

static mode_t read_umask(const struct caller *caller)
{
	static const char label[] = "\nUmask:";
	char text[256] = "";
	int status = caller_open_own(caller, "status", O_RDONLY);
	const char *line = status >= 0 && read(status, text, sizeof(text) - 1) > 0 ? strstr(text, label) : NULL;

	if (status >= 0)
		close(status);
	return line ? (mode_t)strtoul(line + strlen(label), NULL, 8) : 077;
}

/* Only ever a new file: one that exists could be box-init's own, in /proc, or keep it waiting. */
static int create(const struct caller *caller, const struct place *place, int flags, mode_t mode)
{
	if (place->parent < 0)
		return place->parent;
	if (!caller_waits(caller) || (flags & O_PATH))
		return -EPERM;
	mode_t own = umask(read_umask(caller));
	int fd = openat(place->parent, place->name, flags | O_CREAT | O_EXCL | O_CLOEXEC, mode & ~(S_ISUID | S_ISGID));

	umask(own);
	if (fd >= 0)
		return fd;
	return errno == EEXIST && !(flags & O_EXCL) ? -EPERM : -errno;
}

/* apk gives a file its setuid bit as it creates it. */
static void create_without_set_id(const struct caller *caller)
{
	struct place place;
	const __u64 *rest = find_place(caller, caller->call.data.args, caller->call.data.nr == SYS_openat, &place);
	int fd = create(caller, &place, (int)rest[0], (mode_t)rest[1]);

	caller_give(caller, fd, rest[0] & O_CLOEXEC);
	if (fd >= 0)
		close(fd);
	leave_place(&place);
}

/* apk runs each script after a chroot to where it already is. */
static int stay_in_root(const struct caller *caller)
{
	char path[PATH_MAX];
	struct stat root, wanted;
	int result = caller_read_path(caller, caller->call.data.args[0], path);
	int target = result < 0 ? result : caller_open(caller, AT_FDCWD, path, 0);

	if (target < 0)
		return target;
	bool same = stat("/", &root) == 0 && fstat(target, &wanted) == 0 && root.st_dev == wanted.st_dev &&
		    root.st_ino == wanted.st_ino;

	close(target);
	return same ? 0 : -EPERM;
}

/* Directories, unlike files, all have the overlay's own device number. */
static bool is_directory_of_root(int parent, const char *name)
{
	struct stat root, st;

	return parent >= 0 && fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode) &&
	       stat("/", &root) == 0 && st.st_dev == root.st_dev;
}

/* dpkg moves a directory aside to put a link in its place. Lifting may take long, so a child does it. */
static void prepare_rename(const struct caller *caller)
{
	bool has_directories = caller->call.data.nr != SYS_rename || SYS_rename == SYS_renameat;
	struct place from, to = { .parent = -1 };
	const __u64 *rest = find_place(caller, caller->call.data.args, has_directories, &from);
	pid_t child = -1;

	if (is_directory_of_root(from.parent, from.name))
		find_place(caller, rest, has_directories, &to);
	if (is_directory_of_root(to.parent, ".") && caller_waits(caller))
		child = fork();
	if (child == 0) {
		close(STDIN_FILENO);
		close(STDOUT_FILENO);
		lift_directory(from.parent, from.name);
	}
	if (child <= 0)
		caller_continue(caller);
	if (child == 0)
		_exit(0);
	leave_place(&from);
	leave_place(&to);
}

bool as_root_serve(const struct caller *caller)
{
	int call = caller->call.data.nr;

	if (call == SYS_chroot)
		caller_answer(caller, stay_in_root(caller));
	else if (call == SYS_open || call == SYS_openat)
		create_without_set_id(caller);
	else if (call == SYS_rename || call == SYS_renameat || call == SYS_renameat2)
		prepare_rename(caller);
	else
		return false;
	return true;
}
