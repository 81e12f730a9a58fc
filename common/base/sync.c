#include "common/base/sync.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool box_sync_directory(int directory)
{
	BOX_AUTO_FD int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* EINVAL is from a file system that has no way to do it, such as CIFS. */
	return fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);
}

/* box makes no directory that it cannot read, so one that it cannot is not new. */
static bool sync_above(int directory)
{
	BOX_AUTO_FD int parent = openat(directory, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat inner, outer;

	if (parent < 0 || fstat(directory, &inner) < 0 || fstat(parent, &outer) < 0)
		return errno == EACCES;
	if (outer.st_dev != inner.st_dev || outer.st_ino == inner.st_ino)
		return true;
	return box_sync_directory(parent) ? sync_above(parent) : errno == EACCES || errno == EROFS;
}

bool box_sync_path_to(int directory)
{
	return box_sync_directory(directory) && sync_above(directory);
}
