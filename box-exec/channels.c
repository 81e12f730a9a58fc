#include "box-exec/channels.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	EVENTS_AT_ONCE = 8, /* then commands have their turn */
	PAIRING_MS = 1000,
};

#define DIALLED 0x80000000U /* in the numbers that box-init gives out */

struct channel {
	uint32_t number; /* 0: the place is free */
	int socket;
	int trying; /* the address family, until the connection is made */
	uint16_t port;
	size_t credit;
	char *queue; /* for the socket: a ring of a window's size */
	size_t start, length;
	bool read_ended, peer_ended, write_ended;
};

void (*channels_send)(enum box_frame_type type, uint32_t channel, const void *payload, size_t length);
int (*channels_answer)(struct box_place destination);

static struct channel channels[CHANNELS_MOST];
static size_t count;
static uint32_t last; /* of the numbers that this end has given out */
static int events = -1;

#define EACH_CHANNEL(channel) \
	struct channel *channel = channels; \
	(channel) < channels + CHANNELS_MOST; \
	(channel)++

static struct channel *find(uint32_t number)
{
	for (EACH_CHANNEL(channel))
		if (channel->number == number)
			return channel;
	return NULL;
}

/* A child that has just been forked shares the socket, so closing alone would leave it in the set. */
static void close_socket(struct channel *channel)
{
	epoll_ctl(events, EPOLL_CTL_DEL, channel->socket, NULL);
	if (channel->socket >= 0)
		close(channel->socket);
}

/* A stream that is cut short ends in a reset, so that its reader does not take it for whole. */
static void drop(struct channel *channel)
{
	if (!channel->write_ended)
		setsockopt(channel->socket, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	close_socket(channel);
	free(channel->queue);
	*channel = (struct channel){ 0 };
	count--;
}

static void reset(struct channel *channel)
{
	channels_send(BOX_FRAME_RESET, channel->number, NULL, 0);
	drop(channel);
}

static struct channel *add(uint32_t number, int socket)
{
	struct channel *channel = find(0);

	if (events < 0)
		events = epoll_create1(EPOLL_CLOEXEC);
	if (channel) {
		*channel = (struct channel){ .number = number, .socket = socket, .credit = CHANNEL_WINDOW };
		count++;
	}
	return channel;
}

/* By edges, so the set never changes: whatever can unblock a channel is followed by a call of advance. */
static bool watch(struct channel *channel)
{
	struct epoll_event event = { EPOLLIN | EPOLLOUT | EPOLLET, { .ptr = channel } };

	setsockopt(channel->socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return epoll_ctl(events, EPOLL_CTL_ADD, channel->socket, &event) == 0;
}

static bool start_connecting(struct channel *channel, int family)
{
	struct sockaddr_in v4 = { AF_INET, htons(channel->port), { htonl(INADDR_LOOPBACK) }, { 0 } };
	struct sockaddr_in6 v6 = { AF_INET6, htons(channel->port), 0, IN6ADDR_LOOPBACK_INIT, 0 };

	close_socket(channel);
	channel->trying = family;
	channel->socket = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (channel->socket < 0)
		return false;
	int result = family == AF_INET ? connect(channel->socket, (struct sockaddr *)&v4, sizeof(v4))
				       : connect(channel->socket, (struct sockaddr *)&v6, sizeof(v6));

	return (result == 0 || errno == EINPROGRESS) && watch(channel);
}

/* A server on "localhost" may have either address. */
static void try_next_address(struct channel *channel)
{
	if (!(!channel->trying && start_connecting(channel, AF_INET)) &&
	    !(channel->trying == AF_INET && start_connecting(channel, AF_INET6)))
		reset(channel);
}

/* These two move all that they can, and return false if the connection is broken. */

static bool write_socket(struct channel *channel)
{
	while (channel->length > 0) {
		size_t piece = MIN(channel->length, CHANNEL_WINDOW - channel->start);
		ssize_t sent =
			send(channel->socket, channel->queue + channel->start, piece, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0)
			return errno == EAGAIN;
		channel->start = (channel->start + sent) % CHANNEL_WINDOW;
		channel->length -= sent;
		channels_send(BOX_FRAME_CREDIT, channel->number, &(uint32_t){ sent }, sizeof(uint32_t));
	}
	channel->start = 0;
	if (channel->peer_ended && !channel->write_ended)
		shutdown(channel->socket, SHUT_WR);
	channel->write_ended = channel->peer_ended;
	return true;
}

/* After a failed write has taken the socket's error, a broken stream seems to end well, and `whole` is false. */
static bool read_socket(struct channel *channel, bool whole)
{
	static char chunk[CHANNEL_WINDOW / 2];

	while (channel->credit > 0 && !channel->read_ended) {
		ssize_t got = recv(channel->socket, chunk, MIN(sizeof(chunk), channel->credit), MSG_DONTWAIT);

		if (got < 0 || (got == 0 && !whole))
			return got < 0 && errno == EAGAIN;
		channel->credit -= got;
		channel->read_ended = got == 0;
		channels_send(got ? BOX_FRAME_DATA : BOX_FRAME_DATA_END, channel->number, chunk, got);
	}
	return true;
}

/* A channel lasts until the other end has passed everything on, so that neither has more of them than the limit. */
static void advance(struct channel *channel, bool broken)
{
	if (channel->trying)
		return;
	bool whole = write_socket(channel) && !broken;

	/* A server may answer, and close without reading the rest of the request. */
	if (!read_socket(channel, whole) || !whole)
		reset(channel);
	else if (channel->read_ended && channel->write_ended && channel->credit == CHANNEL_WINDOW)
		drop(channel);
}

void channels_serve(void)
{
	struct epoll_event ready[EVENTS_AT_ONCE];

	for (int i = epoll_wait(events, ready, EVENTS_AT_ONCE, 0); i-- > 0;) {
		struct channel *channel = ready[i].data.ptr;
		bool broken = ready[i].events & EPOLLERR;

		/* With bytes to read, the connection was made before it broke. */
		if (channel->trying && broken && recv(channel->socket, &(char){ 0 }, 1, MSG_PEEK) <= 0) {
			try_next_address(channel);
		} else {
			channel->trying = 0;
			advance(channel, broken);
		}
	}
}

/* Takes over the socket, which may be -1. */
static bool adopt(uint32_t number, int socket)
{
	struct channel *channel = socket >= 0 ? add(number, socket) : NULL;

	if (channel && watch(channel))
		return true;
	if (channel)
		drop(channel);
	else if (socket >= 0)
		close(socket);
	return false;
}

static uint32_t new_number(uint32_t mark)
{
	do
		last = ((last + 1) & ~DIALLED) | mark;
	while (last == 0 || find(last));
	return last;
}

void channels_open(int socket, uint16_t port)
{
	if (adopt(new_number(0), socket))
		channels_send(BOX_FRAME_CONNECT, last, &port, sizeof(port));
}

void channels_dial(int socket, struct box_place destination)
{
	if (adopt(new_number(DIALLED), socket))
		channels_send(BOX_FRAME_DIAL, last, &destination, sizeof(destination));
}

/* Anybody on this machine may have connected first. */
static int accept_from(int listener, int client)
{
	struct sockaddr_in expected = { 0 }, peer = { 0 };

	getsockname(client, (struct sockaddr *)&expected, &(socklen_t){ sizeof(expected) });
	errno = ETIMEDOUT;
	if (poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, PAIRING_MS) <= 0)
		return -1;
	int fd =
		accept4(listener, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 || (peer.sin_port == expected.sin_port && peer.sin_addr.s_addr == expected.sin_addr.s_addr))
		return fd;
	close(fd);
	errno = ECONNRESET;
	return -1;
}

int channels_pair_with(int client)
{
	struct sockaddr_in place = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct sockaddr *address = (struct sockaddr *)&place;
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (listener < 0)
		return -1;
	bool called = bind(listener, address, sizeof(place)) == 0 && listen(listener, SOMAXCONN) == 0 &&
		      getsockname(listener, address, &(socklen_t){ sizeof(place) }) == 0 &&
		      (connect(client, address, sizeof(place)) == 0 || errno == EINPROGRESS);
	int fd = called ? accept_from(listener, client) : -1;

	close(listener);
	return fd;
}

static bool take_connect(uint32_t number, const char *payload)
{
	struct channel *channel = add(number, -1);

	if (channel) {
		memcpy(&channel->port, payload, sizeof(channel->port));
		try_next_address(channel);
	}
	return channel != NULL;
}

static bool take_dial(uint32_t number, const char *payload)
{
	struct box_place destination;

	memcpy(&destination, payload, sizeof(destination));
	if (!channels_answer || !(number & DIALLED) || destination.port > UINT16_MAX)
		return false;
	/* Both ends may have taken the last place at once. */
	if (!adopt(number, count < CHANNELS_MOST ? channels_answer(destination) : -1))
		channels_send(BOX_FRAME_RESET, number, NULL, 0);
	return true;
}

static bool take_data(struct channel *channel, const char *bytes, size_t length)
{
	if (channel->peer_ended || length > CHANNEL_WINDOW - channel->length)
		return false;
	size_t end = (channel->start + channel->length) % CHANNEL_WINDOW, first = MIN(length, CHANNEL_WINDOW - end);

	if (!channel->queue && !(channel->queue = malloc(CHANNEL_WINDOW)))
		return false;
	memcpy(channel->queue + end, bytes, first);
	memcpy(channel->queue, bytes + first, length - first);
	channel->length += length;
	return true;
}

static bool take_credit(struct channel *channel, const char *payload)
{
	uint32_t bytes;

	memcpy(&bytes, payload, sizeof(bytes));
	if (bytes > CHANNEL_WINDOW - channel->credit)
		return false;
	channel->credit += bytes;
	return true;
}

bool channels_is_frame(const struct box_frame *frame)
{
	return (frame->type >= BOX_FRAME_CONNECT && frame->type <= BOX_FRAME_RESET) || frame->type == BOX_FRAME_DIAL;
}

bool channels_take_frame(const struct box_frame *frame, const char *payload)
{
	if (frame->channel == 0)
		return false;
	struct channel *channel = find(frame->channel);

	if (frame->type == BOX_FRAME_CONNECT)
		return !channel && take_connect(frame->channel, payload);
	if (frame->type == BOX_FRAME_DIAL)
		return !channel && take_dial(frame->channel, payload);
	if (!channel)
		return true; /* it was reset while the frame was on its way */
	if ((frame->type == BOX_FRAME_DATA && !take_data(channel, payload, frame->length)) ||
	    (frame->type == BOX_FRAME_CREDIT && !take_credit(channel, payload)))
		return false;
	channel->peer_ended |= frame->type == BOX_FRAME_DATA_END;
	if (frame->type == BOX_FRAME_RESET)
		drop(channel);
	else
		advance(channel, false);
	return true;
}

int channels_fd(void)
{
	return events;
}

size_t channels_count(void)
{
	return count;
}

bool channels_are_delivering(void)
{
	for (EACH_CHANNEL(channel))
		if (channel->number && !channel->write_ended)
			return true;
	return false;
}

void channels_close_all(void)
{
	for (struct channel *channel = channels; count > 0; channel++)
		if (channel->number)
			drop(channel);
	last = 0;
}
