/* Starting another program, at the cost of a vfork. */
#pragma once

#include "common/base/error.h"

#include <sys/types.h>

struct box_spawning {
	const char *const *argv; /* argv[0] is a path or, without a slash, the name of one of box's programs */
	char *const *env;        /* NULL for this process's */
	const int *fds;          /* these two are set by BOX_SPAWN_FDS */
	int fd_count;
	int *output;      /* if given, stdout is a new pipe, and this gets its other end */
	int death_signal; /* if given, the program gets it when this thread ends */
	bool detached;    /* it is no child of this process, so nobody has to wait for it */
	/* Runs just before the program, in its process but in this one's memory. */
	bool (*prepare)(void *user, GError **error);
	void *user;
	enum box_error code; /* of a failure to start it */
};

/* What become its descriptors 0, 1, 2 and so on; it inherits no other. -1 is /dev/null up to 2, and closed beyond. */
#define BOX_SPAWN_FDS(...) .fds = (const int[]){ __VA_ARGS__ }, .fd_count = sizeof((int[]){ __VA_ARGS__ }) / sizeof(int)

/* `pid` may be NULL. */
bool box_spawn(const struct box_spawning *spawn, pid_t *pid, GError **error);

/* Runs it to its end, and returns its stdout, which is empty if it is over 1 MiB. NULL if it did not start. */
GString *box_spawn_and_wait(struct box_spawning spawn, int *status, GError **error);

/* Two connected Unix sockets, closed on exec. */
bool box_socket_pair(int type, int *ours, int *theirs, GError **error);

/* An environment of only these variables of this process's. The names end with NULL. */
char **box_environment_of(const char *const *names);

/* NULL for a variable that is empty, as for one that is not set. */
const char *box_getenv(const char *name);
