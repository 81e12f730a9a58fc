#include "box-exec/init/caller.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

int caller_open_own(const struct caller *caller, const char *name, int flags)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/%s", caller->call.pid, name);
	int fd = open(path, flags | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

ssize_t caller_read(const struct caller *caller, __u64 address, void *bytes, size_t length)
{
	int memory = caller_open_own(caller, "mem", O_RDONLY);

	if (memory < 0)
		return -EPERM;
	ssize_t got = pread(memory, bytes, length, (off_t)address);

	close(memory);
	return got < 0 ? -EFAULT : got;
}

int caller_read_path(const struct caller *caller, __u64 address, char *path)
{
	ssize_t length = caller_read(caller, address, path, PATH_MAX);

	if (length < 0)
		return (int)length;
	if (memchr(path, '\0', length))
		return 0;
	return length == PATH_MAX ? -ENAMETOOLONG : -EFAULT;
}

/* The directory that *path starts from. C libraries name a descriptor by /proc/self, which here would be box-init. */
static int open_start(const struct caller *caller, int directory, const char **path)
{
	static const char self[] = "/proc/self/";
	char name[32] = "cwd";

	if (strncmp(*path, self, strlen(self)) == 0) {
		*path += strlen(self);
		return caller_open_own(caller, ".", O_PATH);
	}
	if (**path == '/')
		return caller_open_own(caller, "root", O_PATH);
	if (directory != AT_FDCWD)
		snprintf(name, sizeof(name), "fd/%d", directory);
	int start = caller_open_own(caller, name, O_PATH);

	return start == -ENOENT ? -EBADF : start;
}

int caller_open(const struct caller *caller, int directory, const char *path, int flags)
{
	int start = open_start(caller, directory, &path);

	if (start < 0 || (!*path && (flags & AT_EMPTY_PATH)))
		return start;
	int target = openat(start, path, O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0));
	int cause = errno;

	close(start);
	return target < 0 ? -cause : target;
}

int caller_open_parent(const struct caller *caller, int directory, char *path, const char **name)
{
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = '\0';
	char *slash = strrchr(path, '/');

	*name = slash ? slash + 1 : path;
	if (!slash || slash == path)
		return caller_open(caller, directory, slash ? "/" : ".", 0);
	*slash = '\0';
	return caller_open(caller, directory, path, 0);
}

bool caller_waits(const struct caller *caller)
{
	return ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &caller->call.id) == 0;
}

void caller_answer(const struct caller *caller, int result)
{
	struct seccomp_notif_resp response = { .id = caller->call.id, .error = result };

	ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

bool caller_give(const struct caller *caller, int fd, bool close_on_exec)
{
	struct seccomp_notif_addfd gift = { .id = caller->call.id,
					    .flags = SECCOMP_ADDFD_FLAG_SEND,
					    .srcfd = fd,
					    .newfd_flags = close_on_exec ? O_CLOEXEC : 0 };

	if (fd >= 0 && ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) >= 0)
		return true;
	caller_answer(caller, fd < 0 ? fd : -errno);
	return false;
}

void caller_continue(const struct caller *caller)
{
	struct seccomp_notif_resp response = { .id = caller->call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };

	ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}
