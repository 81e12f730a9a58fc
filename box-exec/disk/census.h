/* A sandbox's processes as this machine's /proc shows them: what they have done, and the deleted files they hold. */
#pragma once

#include "common/usage.h"

/* Counters that only rise. A process's include those of the children that it has reaped. */
struct effort {
	gint64 stored; /* bytes bound for a disk; a tmpfs adds none */
	gint64 sent;   /* bytes given to write(2) and its kin, whatever for */
	gint64 cpu_microseconds, kernel_microseconds;
};

struct member {
	pid_t pid;
	guint64 tag;
	struct effort effort;
};

/* Whether the kernel lists a process's children. */
bool census_is_possible(pid_t init);

/* Whether anything runs beneath box-init, at the cost of one read. */
bool census_has_children(pid_t init);

/* The descendants of box-init, as struct member, parents first. Zombies are left out. */
GArray *census_take(pid_t init);

/* For box_survey_start, with a census as `members`. */
void census_find_deleted(struct box_tally *tally, void *members);
