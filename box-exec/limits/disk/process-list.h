/* A sandbox's processes as this machine's /proc shows them: what they have done, and the deleted files they hold. */
#pragma once

#include "common/workspace/usage.h"

/* Counters that only rise. A process's include those of the children that it has reaped. */
struct process_counters {
	gint64 stored; /* bytes bound for a disk; a tmpfs adds none */
	gint64 sent;   /* bytes given to write(2) and its kin, whatever for */
	gint64 cpu_microseconds, kernel_microseconds;
};

struct process_entry {
	pid_t pid;
	guint64 tag;
	struct process_counters counters;
};

/* Whether the kernel lists a process's children. */
bool process_list_is_possible(pid_t init);

/* Whether anything runs beneath box-init, at the cost of one read. */
bool process_list_has_children(pid_t init);

/* The descendants of box-init, as struct process_entry, parents first. Zombies are left out. */
GArray *process_list_read(pid_t init);

/* For box_usage_scan_start, with a process list as `members`. */
void process_list_find_deleted(struct box_usage_sum *sum, void *members);

/* Kills the members that have this tag. Returns whether there were any. */
bool process_list_kill(const GArray *members, guint64 tag);
