#include "box-exec/tag.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

uint64_t tag_for_session(uint64_t random)
{
	uint64_t halves = (tag_of(0) >> 32) / 2;

	return halves ? (halves + random % halves) << 32 : 0;
}

bool tag_set(pid_t pid, uint64_t tag)
{
	struct rlimit limit = { tag, tag };

	return prlimit(pid, RLIMIT_LOCKS, &limit, NULL) == 0;
}

uint64_t tag_of(pid_t pid)
{
	struct rlimit limit;

	return prlimit(pid, RLIMIT_LOCKS, NULL, &limit) == 0 ? limit.rlim_max : RLIM_INFINITY;
}

/* The list is made first, or a signal could reach the very process that a handler of it has started to tidy up. */
int tag_signal(uint64_t tag, uint64_t mask, int signal)
{
	struct dirent **entries = NULL;
	int listed = scandir("/proc", &entries, NULL, NULL), count = 0;

	for (int i = 0; i < listed; i++) {
		pid_t pid = (pid_t)strtol(entries[i]->d_name, NULL, 10);

		if (pid > 0 && (tag_of(pid) & mask) == (tag & mask) && kill(pid, signal) == 0)
			count++;
		free(entries[i]);
	}
	free(entries);
	return count;
}

void tag_kill_session(uint64_t tag)
{
	for (int round = 0; tag && round < 100 && tag_signal(tag, TAG_SESSION_HALF, SIGKILL) > 0; round++) {
		usleep(1000);
		while (waitpid(-1, NULL, WNOHANG) > 0)
			;
	}
}
