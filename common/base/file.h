/* Descriptors, and names resolved beneath them. A function without a GError leaves the cause in errno. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Closes *fd unless it is -1, sets it to -1, and keeps errno. */
void box_close_fd(int *fd);
#define BOX_AUTO_FD __attribute__((cleanup(box_close_fd)))

/* openat2(2) with O_CLOEXEC, tried again when a concurrent rename makes the kernel ask for that. */
int box_openat2(int directory, const char *path, int flags, mode_t mode, uint64_t resolve);

/* Opens a path that neither leaves `directory` nor passes a symlink. */
int box_open_beneath(int directory, const char *path, int flags);

/* An O_PATH descriptor for a directory, unless the last part of its name is a symlink. */
int box_open_directory(int parent, const char *name);

/* Opens a directory as an O_PATH descriptor, making it and its parents. Every step obeys `resolve`. */
int box_make_directories(int root, const char *path, mode_t mode, uint64_t resolve);

/* Opens the directory `path`, made with mode 0700 if missing. It must be this user's, and is kept private. */
int box_open_private_directory(const char *path, GError **error);

/* Opens for real the file that an O_PATH descriptor holds, whatever has become of its name. */
int box_reopen(int path_fd, int flags);

/* Where an open file now is, or NULL. */
char *box_path_of(int fd);

/* A symlink's target, or NULL. With an empty name, `directory` is the link itself. */
char *box_read_link(int directory, const char *name);

static inline bool box_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool box_write_all(int fd, const void *bytes, size_t length);

/* Reads to the end, or returns NULL: with EFBIG past `limit` bytes. */
GString *box_read_all(int fd, size_t limit);
GString *box_read_at(int directory, const char *name, size_t limit);

/* Writes text to a file that exists, such as one in /proc or a cgroup. */
bool box_write_at(int directory, const char *name, const char *text);

/* The names in a directory, unsorted and without "." and "..", or NULL. */
GPtrArray *box_list_directory(int directory);

/* Removes a file or a whole tree, however deep, whatever its modes and on a full disk too. It follows no symlink. */
bool box_remove_tree(int directory, const char *name);

/* The part of `path` beneath `parent` ("" when they are equal), or NULL. Both are absolute and normalised. */
const char *box_path_beneath(const char *path, const char *parent);
