#include "box-exec/init/remote/change.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* All of a file with several names that stays the same when one of them goes. Its ctime does not. */
struct linked {
	int64_t device, inode, mode, size, mtime, mtime_nsec;
};

static void refuse(struct batch *batch, enum file_kind kind, const char *path)
{
	file_record_write(batch->later, (struct file_record){ FILE_REFUSED, kind, .number = errno }, path);
}

static bool remove_entry(const char *path)
{
	return remove(path) == 0 || (rights_borrow(path, false) && remove(path) == 0) || errno == ENOENT ||
	       errno == ENOTDIR;
}

static bool look_at(const char *path, struct stat *st)
{
	return lstat(path, st) == 0 || (rights_borrow(path, false) && lstat(path, st) == 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds it */
void change_clear(struct batch *batch, char *path)
{
	size_t length = strlen(path);
	struct stat st;

	if (!look_at(path, &st))
		return;
	DIR *directory =
		S_ISDIR(st.st_mode) ? opendir(path) ?: (rights_borrow(path, true) ? opendir(path) : NULL) : NULL;

	for (const struct dirent *entry; directory && (entry = readdir(directory)); path[length] = '\0')
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    snprintf(path + length, PATH_MAX - length, "/%s", entry->d_name) < (int)(PATH_MAX - length))
			change_clear(batch, path);
	if (directory)
		closedir(directory);
	/* What was in a directory has been reported, and a mount point has to stay. */
	if (!remove_entry(path) && !directory)
		refuse(batch, FILE_CLEAR, path);
}

static bool make_directory(const char *path)
{
	return mkdir(path, 0755) == 0 || (rights_borrow(path, false) && mkdir(path, 0755) == 0) || errno == EEXIST;
}

static bool make_parents(char *path)
{
	bool made = true;

	for (char *end = path; made && (end = strchr(end + 1, '/')); *end = '/') {
		*end = '\0';
		made = access(path, F_OK) == 0 || make_directory(path);
	}
	return made;
}

/* Only root gives files away, and only to a user who exists. Else they are the commands' user's already. */
static void set_owner(const char *path, const struct file_record *record)
{
	if (geteuid() == 0 && lchown(path, record->uid, record->gid) < 0)
		errno = 0;
}

void change_target(struct batch *batch, const struct file_record *record, char *path)
{
	if (make_parents(path) && make_directory(path))
		set_owner(path, record);
	else
		refuse(batch, FILE_TARGET, path);
}

static int compare_linked(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct linked));
}

static bool is_as_listed(struct batch *batch, const struct file_record *record, const struct stat *st)
{
	struct linked file = { (int64_t)st->st_dev, (int64_t)st->st_ino, st->st_mode,
			       st->st_size,         st->st_mtim.tv_sec,  st->st_mtim.tv_nsec };

	if (tfind(&file, &batch->linked, compare_linked))
		return true;
	if (st->st_ctim.tv_sec != record->ctime || st->st_ctim.tv_nsec != record->ctime_nsec)
		return false;
	struct linked *kept = st->st_nlink > 1 ? malloc(sizeof(*kept)) : NULL;

	if (kept && !tsearch(memcpy(kept, &file, sizeof(file)), &batch->linked, compare_linked))
		free(kept);
	return true; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
}

void change_finish(struct batch *batch)
{
	tdestroy(batch->linked, free);
	batch->linked = NULL;
}

static bool spare_change(struct batch *batch, const struct file_record *record, const char *path)
{
	char aside[PATH_MAX + 32];
	struct stat st;

	if (!(record->flags & FILE_AT_RISK) || !look_at(path, &st) || S_ISDIR(st.st_mode) ||
	    is_as_listed(batch, record, &st))
		return true;
	snprintf(aside, sizeof(aside), "%s" CONFLICT_SUFFIX "%08x", path, (unsigned)record->number);
	if (rename(path, aside) < 0 && (!rights_borrow(path, false) || rename(path, aside) < 0))
		return false;
	file_record_write(batch->later, (struct file_record){ FILE_MOVED, .number = record->number }, path);
	return true;
}

/* The host has never seen them, so it cannot ask. */
static void remove_sockets_and_fifos(const char *path)
{
	DIR *directory = opendir(path);
	struct stat st;

	for (const struct dirent *entry; directory && (entry = readdir(directory));)
		if (fstatat(dirfd(directory), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    (S_ISSOCK(st.st_mode) || S_ISFIFO(st.st_mode)) &&
		    unlinkat(dirfd(directory), entry->d_name, 0) < 0 && rights_borrow(path, true))
			unlinkat(dirfd(directory), entry->d_name, 0);
	if (directory)
		closedir(directory);
}

static bool remove_listed(const char *path)
{
	if (remove_entry(path))
		return true;
	if (errno != ENOTEMPTY)
		return errno == EBUSY;
	remove_sockets_and_fifos(path);
	return remove_entry(path) || errno == ENOTEMPTY;
}

void change_remove(struct batch *batch, const struct file_record *record, const char *path)
{
	if (!spare_change(batch, record, path) || !remove_listed(path))
		refuse(batch, FILE_REMOVE, path);
}

static bool put_directory(struct batch *batch, const struct file_record *record, char *path)
{
	struct stat st;

	if (!spare_change(batch, record, path) || (look_at(path, &st) && !S_ISDIR(st.st_mode) && !remove_entry(path)) ||
	    !(make_directory(path) || (errno == ENOENT && make_parents(path) && make_directory(path))))
		return false;
	set_owner(path, record);
	/* A volume's top is not its user's. */
	return chmod(path, record->mode & 0777) == 0 || errno == EPERM;
}

/* Returns a descriptor for a file, 0 for a symlink, or -1. */
static int create(const char *path, const char *target)
{
	return target ? symlink(target, path) : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool write_temporary(struct batch *batch, const struct file_record *record, char *temporary)
{
	char text[PATH_MAX] = "";
	const char *target = S_ISLNK(record->mode) && record->size < PATH_MAX ? text : NULL;

	if (target && fread(text, 1, record->size, batch->in) != (size_t)record->size)
		return false;
	int file = create(temporary, target);

	if (file < 0 && (errno == ENOENT ? make_parents(temporary) : rights_borrow(temporary, false)))
		file = create(temporary, target);
	if (target)
		return file == 0;
	int cause = errno;
	bool written = file_content_read(batch->in, file, record->size);

	if (file < 0) {
		errno = cause;
		return false;
	}
	written = written && fchmod(file, record->mode & 0777) == 0;
	return close(file) == 0 && written;
}

static bool put_file(struct batch *batch, const struct file_record *record, const char *path)
{
	struct timespec mtime = { record->mtime, record->mtime_nsec };
	char temporary[PATH_MAX + 32];

	snprintf(temporary, sizeof(temporary), "%.*s/.box-%08x", (int)(strrchr(path, '/') - path), path,
		 (unsigned)record->number);
	if (write_temporary(batch, record, temporary)) {
		set_owner(temporary, record);
		if (utimensat(AT_FDCWD, temporary, (struct timespec[]){ mtime, mtime }, AT_SYMLINK_NOFOLLOW) == 0 &&
		    spare_change(batch, record, path) &&
		    (rename(temporary, path) == 0 ||
		     (errno == EISDIR && rmdir(path) == 0 && rename(temporary, path) == 0)))
			return true;
	}
	int cause = errno;

	unlink(temporary);
	errno = cause;
	return false;
}

void change_put(struct batch *batch, const struct file_record *record, char *path)
{
	if (S_ISDIR(record->mode) ? put_directory(batch, record, path) : put_file(batch, record, path))
		return;
	refuse(batch, FILE_PUT, path);
}
