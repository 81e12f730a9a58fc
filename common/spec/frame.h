/*
 * The frames that pass between a client and a keeper, and between a keeper and box-init. Both ends are on one
 * architecture, so numbers are in its byte order. It uses libc alone, for box-init's sake.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A session outlives an upgrade of box, so each request says which frames and requests it speaks. */
#define BOX_PROTOCOL 2

enum {
	BOX_MAX_CHUNK = 256 << 10,  /* of a stream's bytes in one frame */
	BOX_WINDOW = 1 << 20,       /* of one stream's bytes, sent and not yet acknowledged */
	BOX_MAX_MESSAGE = 32 << 20, /* of JSON, or of a command with its environment */
	BOX_USUAL_PIPE_SIZE = 64 << 10,
};

/* `length` bytes of payload follow. The channel names a command; it is 0 between a client and its keeper. */
struct box_frame {
	uint32_t length, channel, type;
};

enum box_frame_type {
	BOX_FRAME_REQUEST = 1, /* JSON; one opens each connection to a keeper */
	BOX_FRAME_ACCEPTED,    /* from here on the request may have had effects, and must not be sent again */
	BOX_FRAME_REPLY,       /* JSON; ends the connection */
	BOX_FRAME_READY,       /* box-init is confined */
	BOX_FRAME_FAILED,      /* text: why it is not */
	BOX_FRAME_SPAWN,       /* struct box_spawn */
	BOX_FRAME_STDIN,
	BOX_FRAME_STDOUT,
	BOX_FRAME_STDERR,
	BOX_FRAME_STDIN_END,
	BOX_FRAME_ACK,       /* struct box_ack */
	BOX_FRAME_SIGNAL,    /* struct box_signal, for the foreground process group */
	BOX_FRAME_END,       /* struct box_signal, for the whole tree; EXITED then waits for the last of it */
	BOX_FRAME_RESIZE,    /* struct box_window */
	BOX_FRAME_EXITED,    /* struct box_exit */
	BOX_FRAME_DONE,      /* what the command wrote before it exited has been sent */
	BOX_FRAME_NOTICE,    /* text: how the sandbox's start is going, in place of the last; empty when it is over */
	BOX_FRAME_HITS,      /* struct box_hits, before EXITED, where the keeper cannot count them */
	BOX_FRAME_PUBLISHED, /* text: where a port has just been published */

	/* A connection to a published port. These have channels of their own; see box-exec/channels.h. */
	BOX_FRAME_CONNECT, /* uint16_t: the port */
	BOX_FRAME_DATA,
	BOX_FRAME_DATA_END,
	BOX_FRAME_CREDIT, /* uint32_t: how many bytes have been passed on */
	BOX_FRAME_RESET,

	BOX_FRAME_ASK_PROMPT, /* is the command's terminal reading a password? */
	BOX_FRAME_PROMPT,     /* the answer, unless the command has exited: one byte, which is 0 for no */

	BOX_FRAME_ASIDE, /* JSON: a hosted MCP server's question during a call, or the answer to one */

	/* See box-exec/init/wall.h. */
	BOX_FRAME_WALL, /* a struct box_place for each of the gateway's listeners; READY or FAILED answers it */
	BOX_FRAME_DIAL, /* struct box_place: like CONNECT, but from a command to the gateway */

	BOX_FRAME_ALLOCATE, /* struct box_allocation: a question with the file's path after it, or the answer */
};

enum box_sender {
	BOX_FROM_CLIENT = 1,
	BOX_FROM_KEEPER = 2,
	BOX_FROM_INIT = 4,
};

struct box_window {
	uint16_t rows, columns;
};

/* Followed by NUL-ended strings: the workdir, the variables, then the arguments or, with none, the script. */
struct box_spawn {
	uint64_t tag;
	uint32_t variables, arguments;
	uint16_t tty, bash;
	struct box_window window;
};

struct box_place {
	uint32_t address; /* IPv4, in the network's byte order */
	uint32_t port;
};

/* See box-exec/init/allocation.h. */
struct box_allocation {
	uint64_t call, tag, device;
	int64_t bytes; /* the least that it would add */
	int32_t listener;
	uint16_t in_overlay;
	uint16_t refusal; /* in the answer: an errno, or 0 */
};

struct box_ack {
	uint32_t stream; /* 0, 1 or 2 */
	uint32_t bytes;
};

struct box_signal {
	uint64_t tag; /* the keeper fills it in */
	int64_t number;
};

/* How often each limit was hit while a command ran. */
struct box_hits {
	uint64_t memory, pids;
};

struct box_exit {
	uint64_t code; /* as a shell gives it */
	uint64_t cpu_microseconds, peak_memory_bytes;
};

/* Whether that sender may send this type of frame, at this length. */
bool box_frame_is_allowed(const struct box_frame *frame, enum box_sender sender);

/*
 * Takes a SPAWN frame apart. The result, to be freed, points into the payload: the workdir, the variables, NULL,
 * the arguments or the script, NULL. It is NULL for a malformed frame.
 */
const char **box_spawn_parse(const char *payload, size_t length, struct box_spawn *spawn);
