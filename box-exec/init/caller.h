/* Finding the file that a command names in a call which box-init makes for it. A failure is a negative errno. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <sys/types.h>

struct caller {
	int listener;
	struct seccomp_notif call;
};

/* Opens one of its files in /proc. */
int caller_open_own(const struct caller *caller, const char *name, int flags);

/* Returns how much of its memory there was to read. */
ssize_t caller_read(const struct caller *caller, __u64 address, void *bytes, size_t length);

/* `path` has room for PATH_MAX bytes. */
int caller_read_path(const struct caller *caller, __u64 address, char *path);

/* Like openat with O_PATH. `flags` are AT_EMPTY_PATH and AT_SYMLINK_NOFOLLOW. */
int caller_open(const struct caller *caller, int directory, const char *path, int flags);

/* Opens the directory that holds `path`, which this takes apart, and points *name at the last part. */
int caller_open_parent(const struct caller *caller, int directory, char *path, const char **name);

/* To be asked after reading and before acting: had the caller died, its id could be another's by now. */
bool caller_waits(const struct caller *caller);

void caller_answer(const struct caller *caller, int result);

/* Answers with a copy of `fd`, or with the failure that it is. Returns whether the caller has got the copy. */
bool caller_give(const struct caller *caller, int fd, bool close_on_exec);

/* Leaves the call to the kernel. The arguments may have changed by then, so it must be one that is always allowed. */
void caller_continue(const struct caller *caller);
