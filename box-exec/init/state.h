/* What box-init knows of each command. */
#pragma once

#include "box-exec/init/buffer.h"

#include <sys/types.h>

enum {
	EXIT_NOT_STARTED = 125 /* as box exec exits when box itself fails */
};

struct output {
	int fd;         /* -1 once closed */
	size_t credit;  /* how much more the keeper will take */
	size_t pending; /* once the command has exited: how much of its own output may be left */
};

struct input {
	int fd;
	struct buffer queue;
	size_t start, length;
	bool ended, mid_line;
};

enum phase {
	RUNNING,
	DRAINING,  /* EXITED was sent */
	LINGERING, /* DONE was sent; background jobs hold the pipes, and what they write is dropped */
};

struct command {
	struct command *next;
	uint32_t channel;
	uint64_t tag;
	pid_t pid; /* 0 once reaped */
	bool tty, ending, killing;
	enum phase phase;
	struct box_exit exit;
	struct box_hits hits_before;
	struct input input;
	struct output outputs[2];
};
