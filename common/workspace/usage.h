/*
 * How much of the disk some trees take: allocated blocks, each file once, no symlink followed. The walk is made by a
 * child, which keeps the caller responsive and can take the right to read what a command has made unreadable.
 */
#pragma once

#include "common/spec/spec.h"

#include <sys/stat.h>

struct box_usage {
	gint64 bytes, entries;
	gint64 deleted_bytes; /* the part of `bytes` that has no name */
};

/* The sum so far, in the child. */
struct box_usage_sum;

/* Inside, the files of a writable root have the device of its overlay, which this finds by one of its processes. */
void box_usage_sum_add_root(struct box_usage_sum *sum, pid_t process);

/* Counts a file that has no name, if it is on the file system of one of the trees. */
void box_usage_sum_deleted(struct box_usage_sum *sum, const struct stat *st);

struct box_usage_scan {
	pid_t child; /* 0 when none is under way */
	int answer;  /* becomes readable when the child is done */
	gint64 cpu_microseconds;
};

/* The directories that a sandbox's disk cap covers, ended by NULL. Some may not exist. `scratch` may be NULL. */
char **box_capped_trees(const struct box_spec *spec, const char *scratch);

/* `find_deleted` may be NULL. The child calls it before the walk. These two leave the cause of a failure in errno. */
bool box_usage_scan_start(struct box_usage_scan *scan, char *const *trees,
			  void (*find_deleted)(struct box_usage_sum *sum, void *user), void *user);
/* Waits for the child. */
bool box_usage_scan_finish(struct box_usage_scan *scan, struct box_usage *usage);

void box_usage_scan_cancel(struct box_usage_scan *scan);
