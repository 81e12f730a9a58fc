/*
 * An engine resolves a mount's path itself, after box has checked it. So before its first frame, a container's box-init
 * writes what it finds: one struct witness_kernel, then a struct witness_file for each path among its arguments.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WITNESS_BOOT_ID "/proc/sys/kernel/random/boot_id"

struct witness_kernel {
	char boot_id[36];
};

struct witness_file {
	uint64_t device, inode;
	int64_t changed_sec, changed_nsec;
	int64_t error; /* an errno, or 0 */
};

bool witness_write(char *const *paths);
