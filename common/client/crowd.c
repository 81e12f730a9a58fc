#include "common/client/crowd.h"

#include "common/base/file.h"

#include <fcntl.h>
#include <unistd.h>

#define NAME "crowd"

enum {
	VERSION = 1,
	FEW_SESSIONS = 64,
};

struct crowd {
	guint32 version;
	guint32 size; /* sessions that end are not taken off */
};

bool box_crowd_exists(int directory)
{
	return faccessat(directory, NAME, F_OK, 0) == 0;
}

static bool write_size(int fd, guint32 size)
{
	return pwrite(fd, &(struct crowd){ VERSION, size }, sizeof(struct crowd), 0) == sizeof(struct crowd);
}

bool box_crowd_admit(int directory, gint64 limit)
{
	BOX_AUTO_FD int fd = openat(directory, NAME, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	struct crowd crowd;

	return fd >= 0 && read(fd, &crowd, sizeof(crowd)) == sizeof(crowd) && crowd.version == VERSION &&
	       crowd.size < limit && write_size(fd, crowd.size + 1);
}

void box_crowd_set_size(int directory, guint32 sessions)
{
	BOX_AUTO_FD int fd = -1;

	if (sessions > FEW_SESSIONS)
		fd = openat(directory, NAME, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0 || !write_size(fd, sessions))
		unlinkat(directory, NAME, 0);
}
