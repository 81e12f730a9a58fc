#include "box-exec/lanes.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
	/* A quiet end sends an empty packet this often, which also keeps proxies from cutting the connection. */
	BEATS_PER_LEASE = 8,
	SILENT_BEATS = 3,
	LONGEST_PACKET = LANE_WINDOW / 4, /* so that one lane does not hold up the other for long */
	STEPS_PER_TURN = 32,
	REASSURANCE_MS = 1000,
	STUCK_MS = 10000,
	LONG_UPLOAD = 64 << 10, /* may still be on its way after STUCK_MS */
};

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000L + now.tv_nsec / 1000000;
}

static int64_t next_beat_ms(const struct lanes *lanes)
{
	int64_t usual = lanes->said_ms + lanes->lease_ms / BEATS_PER_LEASE;

	return lanes->reassures && lanes->owed_ms ? MIN(usual, MAX(lanes->owed_ms, lanes->said_ms) + REASSURANCE_MS)
						  : usual;
}

static int64_t silence_ms(const struct lanes *lanes)
{
	return MAX(lanes->heard_ms, lanes->connected_ms) + lanes->lease_ms / BEATS_PER_LEASE * SILENT_BEATS;
}

/* As much of that range as lies in one piece. */
static struct iovec span(const struct lane_ring *ring, uint64_t from, uint64_t to)
{
	return (struct iovec){ ring->bytes + from % LANE_WINDOW, MIN(to - from, LANE_WINDOW - from % LANE_WINDOW) };
}

static bool would_block(ssize_t result)
{
	return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static void disconnect(struct lanes *lanes)
{
	if (lanes->wire >= 0)
		close(lanes->wire);
	lanes->wire = -1;
}

static bool map(struct lane_ring *ring)
{
	ring->bytes = mmap(NULL, LANE_WINDOW, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return ring->bytes != MAP_FAILED && madvise(ring->bytes, LANE_WINDOW, MADV_DONTFORK) == 0;
}

static void release_if_empty(const struct lane_ring *ring)
{
	if (ring->start == ring->end)
		madvise(ring->bytes, LANE_WINDOW, MADV_DONTNEED);
}

bool lanes_open(struct lanes *lanes, const int *sockets, int lease_sec)
{
	bool mapped = true;

	*lanes = (struct lanes){ .wire = -1, .lease_ms = lease_sec * 1000L, .heard_ms = now_ms() };
	for (int i = 0; i < LANE_COUNT; i++) {
		lanes->lane[i].socket = sockets[i];
		mapped &= map(&lanes->lane[i].out);
		mapped &= map(&lanes->lane[i].in);
	}
	return mapped;
}

void lanes_close(struct lanes *lanes)
{
	disconnect(lanes);
	for (struct lane *lane = lanes->lane; lane < lanes->lane + LANE_COUNT; lane++) {
		close(lane->socket);
		munmap(lane->out.bytes, LANE_WINDOW);
		munmap(lane->in.bytes, LANE_WINDOW);
	}
}

void lanes_connect(struct lanes *lanes, int wire)
{
	disconnect(lanes);
	lanes->wire = wire;
	lanes->connected_ms = now_ms();
	lanes->answered = lanes->said_gone = false;
	lanes->incoming = lanes->outgoing = (struct transit){ 0 };
	lanes->said_ms = -lanes->lease_ms;
	for (int i = 0; i < LANE_COUNT; i++)
		lanes->lane[i].sent = 0;
}

static bool take_header(struct lanes *lanes, const struct packet *packet)
{
	lanes->gone |= packet->lane == LANE_GONE;
	if (packet->lane >= LANE_COUNT)
		return false;
	const struct lane_ring *in = &lanes->lane[packet->lane].in;

	if (packet->offset > in->end || packet->offset + packet->length > in->start + LANE_WINDOW)
		return false;
	for (int i = 0; i < LANE_COUNT; i++) {
		struct lane_ring *out = &lanes->lane[i].out;

		if (packet->delivered[i] > out->end)
			return false;
		out->start = MAX(out->start, packet->delivered[i]);
	}
	lanes->answered = true;
	return true;
}

/* Returns false when there is no more for now. */
static bool receive(struct lanes *lanes)
{
	struct transit *transit = &lanes->incoming;
	const struct packet *packet = &transit->packet;
	struct lane_ring *in = NULL;
	char repeated[16 << 10];
	struct iovec place;

	if (transit->done < sizeof(*packet)) {
		place = (struct iovec){ (char *)packet + transit->done, sizeof(*packet) - transit->done };
	} else {
		uint64_t at = packet->offset + transit->done - sizeof(*packet), end = packet->offset + packet->length;
		struct lane_ring *ring = &lanes->lane[packet->lane].in;

		in = at == ring->end ? ring : NULL;
		place = in ? span(in, at, end)
			   : (struct iovec){ repeated, MIN(MIN(end, ring->end) - at, sizeof(repeated)) };
	}
	ssize_t got = recv(lanes->wire, place.iov_base, place.iov_len, MSG_DONTWAIT);

	if (would_block(got))
		return false;
	transit->done += MAX(got, 0);
	if (got <= 0 || (transit->done == sizeof(*packet) && !take_header(lanes, packet))) {
		disconnect(lanes);
		return false;
	}
	if (lanes->answered)
		lanes->heard_ms = now_ms();
	if (in)
		in->end += got;
	if (transit->done == sizeof(*packet) + packet->length)
		transit->done = 0;
	return true;
}

static bool has_room(const struct lane *lane)
{
	return !lane->ended && lane->out.end - lane->out.start < LANE_WINDOW;
}

/* What nobody reads any longer is dropped. */
static void serve_socket(struct lane *lane)
{
	struct iovec arrived = span(&lane->in, lane->in.start, lane->in.end);
	struct iovec room = span(&lane->out, lane->out.end, lane->out.start + LANE_WINDOW);

	if (arrived.iov_len > 0) {
		ssize_t sent = send(lane->socket, arrived.iov_base, arrived.iov_len, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (!would_block(sent))
			lane->in.start += sent < 0 ? arrived.iov_len : (size_t)sent;
	}
	if (has_room(lane)) {
		ssize_t got = recv(lane->socket, room.iov_base, room.iov_len, MSG_DONTWAIT);

		lane->ended = got <= 0 && !would_block(got);
		lane->out.end += MAX(got, 0);
	}
}

/* Starts the next packet, if there is a reason for one. The lanes take turns. */
static bool compose(struct lanes *lanes)
{
	struct packet packet = { 0 };
	bool is_beat = now_ms() >= next_beat_ms(lanes), is_needed = is_beat;

	for (uint32_t turn = 1; turn <= LANE_COUNT; turn++) {
		uint32_t i = (lanes->outgoing.packet.lane + turn) % LANE_COUNT;
		struct lane *lane = &lanes->lane[i];

		packet.delivered[i] = lane->in.start;
		is_needed |= lane->in.start - lane->acknowledged >= LONGEST_PACKET;
		lane->sent = MAX(lane->sent, lane->out.start);
		if (packet.length == 0 && lane->sent < lane->out.end) {
			packet.lane = i;
			packet.offset = lane->sent;
			packet.length = MIN(span(&lane->out, lane->sent, lane->out.end).iov_len, LONGEST_PACKET);
			lane->sent += packet.length;
		}
		if (is_beat) {
			release_if_empty(&lane->out);
			release_if_empty(&lane->in);
		}
	}
	if (packet.length == 0 && lanes->lane[LANE_FILES].ended && !lanes->said_gone) {
		lanes->outgoing = (struct transit){ { .lane = LANE_GONE }, 0, true };
		lanes->said_gone = true;
		return true;
	}
	if (!is_needed && packet.length == 0)
		return false;
	for (int i = 0; i < LANE_COUNT; i++)
		lanes->lane[i].acknowledged = packet.delivered[i];
	lanes->outgoing = (struct transit){ packet, 0, true };
	lanes->said_ms = now_ms();
	return true;
}

/* Bytes that are acknowledged while they are being sent again may be overwritten, but the other end drops those. */
static bool transmit(struct lanes *lanes)
{
	struct transit *transit = &lanes->outgoing;
	struct packet *packet = &transit->packet;

	if (!transit->busy && !compose(lanes))
		return false;
	size_t of_header = MIN(transit->done, sizeof(*packet));
	const struct lane *lane = &lanes->lane[packet->lane == LANE_GONE ? 0 : packet->lane];
	struct iovec parts[] = {
		{ (char *)packet + of_header, sizeof(*packet) - of_header },
		span(&lane->out, packet->offset + transit->done - of_header, packet->offset + packet->length),
	};
	ssize_t sent = sendmsg(lanes->wire, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 },
			       MSG_DONTWAIT | MSG_NOSIGNAL);

	/* A connection that has ended is closed once its last bytes have been read. */
	if (sent < 0)
		return false;
	transit->done += sent;
	transit->busy = transit->done < sizeof(*packet) + packet->length;
	return true;
}

static uint64_t count_awaited(const struct lanes *lanes)
{
	uint64_t bytes = 0;

	for (int i = 0; i < LANE_COUNT; i++)
		bytes += lanes->lane[i].out.end - lanes->lane[i].out.start;
	return bytes;
}

static void note_debts(struct lanes *lanes)
{
	bool owes = false;

	for (int i = 0; i < LANE_COUNT; i++)
		owes |= lanes->lane[i].in.end > lanes->lane[i].acknowledged;
	lanes->owed_ms = owes ? lanes->owed_ms ?: now_ms() : 0;
	lanes->awaited_ms = count_awaited(lanes) ? lanes->awaited_ms ?: now_ms() : 0;
}

void lanes_serve(struct lanes *lanes)
{
	for (int step = 0; step < STEPS_PER_TURN && lanes->wire >= 0 && receive(lanes); step++)
		;
	if (now_ms() >= silence_ms(lanes))
		disconnect(lanes);
	for (int i = 0; i < LANE_COUNT; i++)
		serve_socket(&lanes->lane[i]);
	while (lanes->wire >= 0 && transmit(lanes))
		;
	note_debts(lanes);
}

void lanes_deliver_rest(struct lanes *lanes, int index)
{
	struct lane *lane = &lanes->lane[index];

	while (lane->in.start < lane->in.end) {
		poll(&(struct pollfd){ lane->socket, POLLOUT, 0 }, 1, -1);
		serve_socket(lane);
	}
}

int64_t lanes_stuck_at(const struct lanes *lanes)
{
	if (lanes->wire < 0 || !lanes->answered || !lanes->awaited_ms || count_awaited(lanes) >= LONG_UPLOAD)
		return INT64_MAX;
	return MAX(lanes->awaited_ms, lanes->heard_ms) + STUCK_MS;
}

int lanes_want(const struct lanes *lanes, struct pollfd *fds)
{
	int64_t due = lanes->heard_ms + lanes->lease_ms;

	for (int i = 0; i < LANE_COUNT; i++) {
		const struct lane *lane = &lanes->lane[i];
		short events = (has_room(lane) ? POLLIN : 0) | (lane->in.start < lane->in.end ? POLLOUT : 0);

		fds[i] = (struct pollfd){ events ? lane->socket : -1, events, 0 };
	}
	fds[LANE_COUNT] = (struct pollfd){ lanes->wire, lanes->outgoing.busy ? POLLIN | POLLOUT : POLLIN, 0 };
	if (lanes->wire >= 0)
		due = MIN(due, silence_ms(lanes));
	if (lanes->wire >= 0 && !lanes->outgoing.busy)
		due = MIN(due, next_beat_ms(lanes));
	due -= now_ms();
	return (int)MAX(due, 0);
}

bool lanes_have_expired(const struct lanes *lanes)
{
	return now_ms() >= lanes->heard_ms + lanes->lease_ms;
}
