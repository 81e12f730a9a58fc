#include "box-exec/init/mount-report.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_kernel(void)
{
	struct mount_report_kernel kernel = { 0 };
	int fd = open(MOUNT_REPORT_BOOT_ID, O_RDONLY | O_CLOEXEC);

	if (fd >= 0 && (read(fd, &kernel, sizeof(kernel)) < 0 || close(fd) < 0))
		return false;
	return write(STDOUT_FILENO, &kernel, sizeof(kernel)) == sizeof(kernel);
}

static bool write_file(const char *path)
{
	struct stat st = { 0 };
	int error = stat(path, &st) < 0 ? errno : 0;
	struct mount_report_file file = { st.st_dev, st.st_ino, st.st_ctim.tv_sec, st.st_ctim.tv_nsec, error };

	return write(STDOUT_FILENO, &file, sizeof(file)) == sizeof(file);
}

bool mount_report_write(char *const *paths)
{
	bool written = write_kernel();

	while (written && *paths)
		written = write_file(*paths++);
	return written;
}
