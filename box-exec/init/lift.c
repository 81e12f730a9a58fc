#include "box-exec/init/lift.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE 1
#endif

static bool move(int from, const char *name, int to, const char *new_name);

static int open_directory(int parent, const char *name)
{
	return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool move_entries(int from, const char *name, int to, const char *new_name)
{
	int source = open_directory(from, name), target = open_directory(to, new_name);
	DIR *entries = source < 0 ? NULL : fdopendir(source);
	bool moved = entries && target >= 0;

	for (const struct dirent *entry; moved && (entry = readdir(entries));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			moved = move(source, entry->d_name, target, entry->d_name);
	if (entries)
		closedir(entries);
	else
		close(source);
	close(target);
	return moved;
}

static bool rebuild(int from, const char *name, int to, const char *new_name)
{
	struct stat st;

	if (fstatat(from, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || mkdirat(to, new_name, 0700) < 0)
		return false;
	if (move_entries(from, name, to, new_name) && unlinkat(from, name, AT_REMOVEDIR) == 0) {
		int made = open_directory(to, new_name);

		fchmod(made, st.st_mode & 07777);
		futimens(made, (struct timespec[]){ st.st_atim, st.st_mtim });
		close(made);
		return true;
	}
	move_entries(to, new_name, from, name);
	unlinkat(to, new_name, AT_REMOVEDIR);
	return false;
}

static bool move(int from, const char *name, int to, const char *new_name)
{
	return syscall(SYS_renameat2, from, name, to, new_name, RENAME_NOREPLACE) == 0 ||
	       (errno == EXDEV && rebuild(from, name, to, new_name));
}

void lift_directory(int parent, const char *name)
{
	char aside[32];

	snprintf(aside, sizeof(aside), ".box-moving-%d", getpid());
	if (move(parent, name, parent, aside))
		move(parent, aside, parent, name);
}
