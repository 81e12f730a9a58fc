#include "box-checkpoint/store/copy.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

bool copy_read(int from, char *bytes, size_t length, guint64 offset)
{
	for (size_t done = 0; done < length;) {
		ssize_t got = pread(from, bytes + done, length - done, (off_t)(offset + done));

		if (got == 0)
			errno = ENODATA;
		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

/* The first block from `offset` on that may be data, which a last, shorter block always is. */
static guint64 skip_hole(int fd, guint64 offset, guint64 size)
{
	off_t data = lseek(fd, (off_t)offset, SEEK_DATA);

	if (data < 0 && errno != ENXIO)
		return offset;
	return MAX(offset, MIN(data < 0 ? size : (guint64)data, size) / HASH_BLOCK * HASH_BLOCK);
}

static bool pass_on(struct hasher *hasher, const char *bytes, size_t length, guint64 offset, int to)
{
	bool zeros;

	for (size_t at = 0, run; at < length; at += run) {
		run = hash_run_length(bytes + at, length - at, &zeros);
		if (zeros)
			continue;
		hasher_add(hasher, offset + at, bytes + at, run);
		if (to >= 0 && (lseek(to, (off_t)(offset + at), SEEK_SET) < 0 || !box_write_all(to, bytes + at, run)))
			return false;
	}
	return true;
}

static enum copy_outcome copy_blocks(int from, guint64 size, int to, struct hash *hash)
{
	g_autofree char *buffer = g_malloc(MIN(size, COPY_BUFFER));
	struct hasher hasher;

	hasher_start(&hasher);
	for (guint64 offset = 0; offset < size && (offset = skip_hole(from, offset, size)) < size;) {
		size_t length = MIN(size - offset, COPY_BUFFER);

		if (!copy_read(from, buffer, length, offset))
			return COPY_READ_FAILED;
		if (!pass_on(&hasher, buffer, length, offset, to))
			return COPY_WRITE_FAILED;
		offset += length;
	}
	*hash = hasher_finish(&hasher, size);
	return to < 0 || ftruncate(to, (off_t)size) == 0 ? COPY_DONE : COPY_WRITE_FAILED;
}

enum copy_outcome copy_file(int from, guint64 size, int to, struct hash *hash)
{
	if (to < 0 || size <= COPY_BUFFER)
		return copy_blocks(from, size, to, hash);
	/* It is the clone that is hashed, since the source may change. One that failed may have left a part. */
	BOX_AUTO_FD int clone = ioctl(to, FICLONE, from) == 0 ? box_reopen(to, O_RDONLY) : -1;

	if (ftruncate(to, clone < 0 ? 0 : (off_t)size) < 0)
		return COPY_WRITE_FAILED;
	return clone < 0 ? copy_blocks(from, size, to, hash) : copy_blocks(clone, size, -1, hash);
}
