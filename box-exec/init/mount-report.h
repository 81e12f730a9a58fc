/*
 * An engine resolves a mount's path itself, after box has checked it. So before its first frame, a container's box-init
 * writes what it finds: one struct mount_report_kernel, then a struct mount_report_file for each path among its
 * arguments.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MOUNT_REPORT_BOOT_ID "/proc/sys/kernel/random/boot_id"

struct mount_report_kernel {
	char boot_id[36];
};

struct mount_report_file {
	uint64_t device, inode;
	int64_t changed_sec, changed_nsec;
	int64_t error; /* an errno, or 0 */
};

bool mount_report_write(char *const *paths);
