#include "box-exec/file-record.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum {
	CHUNK = 64 << 10,
	CLOCK_TICK_US = 10000,
};

struct file_record file_record_of(enum file_kind kind, const struct stat *st)
{
	struct file_record record = { .kind = kind, .mode = st->st_mode & (S_IFMT | 0777) };

	if (S_ISDIR(st->st_mode))
		return record;
	record.size = st->st_size;
	record.mtime = st->st_mtim.tv_sec;
	record.mtime_nsec = st->st_mtim.tv_nsec;
	record.ctime = st->st_ctim.tv_sec;
	record.ctime_nsec = st->st_ctim.tv_nsec;
	return record;
}

void file_record_write(FILE *stream, struct file_record record, const char *path)
{
	record.path_length = strnlen(path, PATH_MAX - 1);
	fwrite(&record, sizeof(record), 1, stream);
	fwrite(path, 1, record.path_length, stream);
}

bool file_record_read(FILE *stream, struct file_record *record, char path[PATH_MAX])
{
	if (fread(record, sizeof(*record), 1, stream) != 1 || record->path_length >= PATH_MAX || record->size < 0 ||
	    fread(path, 1, record->path_length, stream) != record->path_length)
		return false;
	path[record->path_length] = '\0';
	return true;
}

void file_let_tick_pass(const struct stat *st)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	int64_t age_us = (now.tv_sec - st->st_ctim.tv_sec) * 1000000L + (now.tv_nsec - st->st_ctim.tv_nsec) / 1000;

	if (age_us >= 0 && age_us < CLOCK_TICK_US)
		usleep(CLOCK_TICK_US - age_us);
}

bool file_content_write(FILE *stream, int file, int64_t size)
{
	char chunk[CHUNK];
	int failure = 0;

	for (int64_t at = 0; at < size && !ferror(stream);) {
		ssize_t wanted = MIN(size - at, CHUNK), got = pread(file, chunk, wanted, at);

		if (got < 0)
			failure = errno;
		if (got <= 0)
			memset(chunk, 0, got = wanted);
		fwrite(chunk, 1, got, stream);
		at += got;
	}
	errno = failure;
	return !failure;
}

bool file_content_read(FILE *stream, int file, int64_t size)
{
	char chunk[CHUNK];
	int failure = 0;

	while (size > 0) {
		size_t got = fread(chunk, 1, MIN(size, CHUNK), stream);

		if (got == 0) {
			errno = EPIPE;
			return false;
		}
		size -= (int64_t)got;
		for (size_t at = 0; file >= 0 && !failure && at < got;) {
			ssize_t written = write(file, chunk + at, got - at);

			if (written < 0)
				failure = errno;
			at += written;
		}
	}
	errno = failure;
	return !failure;
}
