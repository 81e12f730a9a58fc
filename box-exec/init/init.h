/* box-init: the first process of a sandbox. It starts commands, relays their streams and reaps them. */
#pragma once

#include "common/spec/frame.h"

#include <poll.h>
#include <sys/types.h>

enum {
	EXIT_NOT_STARTED = 125, /* as box exec exits when box itself fails */
	LARGE_TRANSFER = BOX_USUAL_PIPE_SIZE / 2,
};

struct output {
	int fd;         /* -1 once closed */
	size_t credit;  /* how much more the keeper will take */
	size_t pending; /* once the command has exited: how much of its own output may be left */
};

/* Grows and is used again, since musl maps and unmaps each large allocation. */
struct buffer {
	char *bytes;
	size_t capacity;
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

/* buffer.c */

/* Set by a large transfer, whose buffers are given back once all is quiet. */
extern bool memory_is_held;

/* Keeps the contents. Exits when there is no memory: a command must not run on with a hole in its input. */
void buffer_reserve(struct buffer *buffer, size_t size);
void buffer_release(struct buffer *buffer);

/* stream.c */

/* Blocks: the keeper always reads, since credit bounds what it may have to hold. */
void stream_send(enum box_frame_type type, uint32_t channel, const void *payload, size_t length);
/* Reads one frame and passes it on, with an aligned payload. Returns false when the keeper has gone. */
bool stream_receive(void (*handle)(const struct box_frame *frame, const char *payload));
void stream_release_memory(void);

/* forward.c */

/* Does nothing unless the proxy's directory is mounted. Returns false with errno set. */
bool forward_start(void);

/* spawn.c */

/* Sets the command's pid and descriptors. `strings` is from box_spawn_parse. Returns false with errno set. */
bool spawn_command(struct command *command, const struct box_spawn *spawn, const char **strings);

/* hits.c */

extern bool hits_wanted;

struct box_hits hits_count(void);
void hits_report(const struct command *command);

/* relay.c */

void relay_release_memory(void);
void relay_queue_input(struct command *command, const char *bytes, size_t length);
void relay_end_input(struct command *command);
/* Fills in, and later acts on, three entries of a poll set. */
void relay_want(const struct command *command, struct pollfd *fds);
void relay_serve(struct command *command, const struct pollfd *fds);
/* The command has exited: takes no more input, and sends what it left in its pipes. */
void relay_start_draining(struct command *command);

/* command.c */

extern struct command *commands;
extern uint64_t session_tag;

void commands_handle(const struct box_frame *frame, const char *payload);
void commands_reap(void);
void commands_forget_finished(void);
