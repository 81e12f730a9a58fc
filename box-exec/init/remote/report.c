#include "box-exec/init/remote/report.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct listing {
	struct batch *batch;
	char *path;
	bool send;
	uint64_t digest;
};

/* FNV-1a. It only has to notice change: a sandbox that forged a match would hide its own work. */
static void mix(uint64_t *digest, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		*digest = (*digest ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
}

static bool has_vanished(void)
{
	return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

static bool list_entry(struct listing *listing, int parent, const char *name, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): GREATEST_DEPTH bounds it */
static bool list_directory(struct listing *listing, int parent, const char *name, int depth)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	size_t length = strlen(listing->path);
	bool listed = directory || has_vanished() || batch_fail(listing->batch, "list", listing->path);

	for (const struct dirent *entry; listed && directory && (entry = readdir(directory));) {
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		if (snprintf(listing->path + length, PATH_MAX - length, "/%s", entry->d_name) <
		    (int)(PATH_MAX - length)) {
			listed = list_entry(listing, fd, entry->d_name, depth + 1);
		} else {
			errno = ENAMETOOLONG;
			listed = batch_fail(listing->batch, "list", listing->path);
		}
		listing->path[length] = '\0';
	}
	if (directory)
		closedir(directory);
	return listed;
}

/* What a listing lacks counts as deleted, so any other failure spoils it. box refuses one that goes too deep. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool list_entry(struct listing *listing, int parent, const char *name, int depth)
{
	struct stat st;

	if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return (depth > 0 && has_vanished()) || batch_fail(listing->batch, "examine", listing->path);
	struct file_record record = file_record_of(FILE_ENTRY, &st);

	mix(&listing->digest, &record, sizeof(record));
	mix(&listing->digest, listing->path, strlen(listing->path) + 1);
	if (listing->send)
		file_record_write(listing->batch->out, record, listing->path);
	if (!S_ISDIR(st.st_mode) || depth > GREATEST_DEPTH)
		return true;
	bool borrowed = (st.st_mode & 0500) != 0500 && fchmodat(parent, name, st.st_mode | 0500, 0) == 0;
	bool listed = list_directory(listing, parent, name, depth);

	if (borrowed)
		fchmodat(parent, name, st.st_mode, 0);
	return listed;
}

void report_tree(struct batch *batch, char *path, bool send, uint64_t *digest)
{
	struct listing listing = { batch, path, send, *digest };

	list_entry(&listing, AT_FDCWD, path, 0);
	*digest = listing.digest;
}

static int open_entry(const char *path)
{
	int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	return file < 0 && errno == ELOOP ? open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC) : file;
}

static bool send_content(struct batch *batch, int file, const char *path)
{
	char target[PATH_MAX];
	struct stat st;

	if (fstat(file, &st) < 0 || (S_ISLNK(st.st_mode) && (st.st_size = readlinkat(file, "", target, PATH_MAX)) < 0))
		return false;
	if (!S_ISREG(st.st_mode) && !S_ISLNK(st.st_mode))
		return true;
	file_let_tick_pass(&st);
	file_record_write(batch->out, file_record_of(FILE_CONTENT, &st), path);
	return S_ISLNK(st.st_mode) ? fwrite(target, st.st_size, 1, batch->out) == 1
				   : file_content_write(batch->out, file, st.st_size);
}

void report_content(struct batch *batch, const char *path)
{
	int file = open_entry(path);

	if (file < 0 && rights_borrow(path, true))
		file = open_entry(path);
	if (file < 0 && !has_vanished())
		batch_fail(batch, "open", path);
	rights_return(); /* first, since that changes the file's ctime */
	if (file < 0)
		return;
	if (!send_content(batch, file, path))
		batch_fail(batch, "read", path);
	close(file);
}
