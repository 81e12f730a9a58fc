/*
 * Two streams of bytes between box and a remote box-init, over a connection that may break and be replaced. Each end
 * keeps what the other has not acknowledged, and sends it again on the next connection. Bytes are numbered, so those
 * that come twice are dropped. Both ends run this code, and it uses libc alone.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	LANE_FRAMES,
	LANE_FILES, /* box-exec/file-record.h */
	LANE_COUNT,
	LANE_GONE = LANE_COUNT, /* in a packet: the end of the session, as there is no box-init or no reader of files */

	LANE_WINDOW = 1 << 20,
	LANES_FDS = LANE_COUNT + 1,
};

/* box opens each connection with its key, a uint64_t. Then both ends send these, each followed by `length` bytes. */
struct packet {
	uint64_t delivered[LANE_COUNT];
	uint64_t offset;
	uint32_t lane, length;
};

/* Holds the bytes of a stream from `start` to `end`. */
struct lane_ring {
	char *bytes;
	uint64_t start, end;
};

struct lane {
	int socket;
	bool ended; /* the socket has no more to send */
	struct lane_ring out, in;
	uint64_t sent, acknowledged;
};

/* A packet of which `done` bytes, its header's included, have passed. */
struct transit {
	struct packet packet;
	size_t done;
	bool busy;
};

struct lanes {
	struct lane lane[LANE_COUNT];
	int wire; /* the connection, or -1 */
	struct transit incoming, outgoing;
	int64_t lease_ms, heard_ms, said_ms, connected_ms;
	int64_t owed_ms, awaited_ms; /* since when bytes that have come, or gone, are unacknowledged; else 0 */
	bool reassures;              /* it acknowledges within a second, even with nothing to say, for lanes_stuck_at */
	bool answered;               /* a packet has come on the latest connection */
	bool gone;                   /* LANE_GONE has come */
	bool said_gone;              /* on the latest connection */
};

/* Takes over one socket for each lane. */
bool lanes_open(struct lanes *lanes, const int *sockets, int lease_sec);
void lanes_close(struct lanes *lanes);

/* Takes over a socket, in place of any earlier connection. */
void lanes_connect(struct lanes *lanes, int wire);

/* Fills in LANES_FDS entries, and returns the timeout for poll. */
int lanes_want(const struct lanes *lanes, struct pollfd *fds);

/* Never blocks. It closes a connection that has ended, has fallen silent or has broken the rules. */
void lanes_serve(struct lanes *lanes);

/* Waits until a lane's reader has taken all that has come for it, or has gone. */
void lanes_deliver_rest(struct lanes *lanes, int index);

/*
 * The monotonic time, in milliseconds, from which the other end counts as stuck unless it is heard first, or INT64_MAX.
 * That end must be one that reassures. A broken connection or a long upload says nothing about it.
 */
int64_t lanes_stuck_at(const struct lanes *lanes);

/* Whether nothing has been heard for the whole lease. */
bool lanes_have_expired(const struct lanes *lanes);
