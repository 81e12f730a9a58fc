#include "box-exec/network/listeners.h"

#include "box-exec/network/contract.h"
#include "box-exec/network/divert.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static bool add(struct listeners *listeners, int type, const void *address, socklen_t size)
{
	int family = ((const struct sockaddr *)address)->sa_family;

	errno = EMFILE;
	int fd = listeners->count < MOST_LISTENERS ? socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;

	if (fd < 0)
		return false;
	/* It lets a socket answer for any address. It takes the same right as diverting, whose failure is reported. */
	setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &(int){ 1 }, sizeof(int));
	/* A loopback is never congested, and BBR, where that is the default, would spend time on pacing it. */
	setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
	if (bind(fd, address, size) < 0 || (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0)) {
		close(fd);
		return false;
	}
	listeners->fds[listeners->count++] = fd;
	return true;
}

static bool add_on_loopback(struct listeners *listeners, int type, int port)
{
	struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };

	return add(listeners, type, &address, sizeof(address));
}

/* A place that cannot be bound is one that an earlier listener covers. */
static void add_place(struct listeners *listeners, const char *text)
{
	struct sockaddr_in place = { .sin_family = AF_INET };
	char host[INET_ADDRSTRLEN];
	int used = 0;

	if (sscanf(text, "%15[0-9.]:%n", host, &used) != 1 || inet_pton(AF_INET, host, &place.sin_addr) != 1)
		return;
	place.sin_port = htons(strtol(text + used, NULL, 10));
	if (ntohl(place.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
		add(listeners, SOCK_STREAM, &place, sizeof(place));
	else if (listeners->caught != CAUGHT_ALL && add(listeners, SOCK_STREAM, &place, sizeof(place)) &&
		 divert_place(&place))
		listeners->caught = CAUGHT_PLACES;
}

bool listeners_open(struct listeners *listeners, char *const *places)
{
	struct sockaddr_in6 ipv6 = { AF_INET6, htons(PROXY_PORT), .sin6_addr = IN6ADDR_LOOPBACK_INIT };

	*listeners = (struct listeners){ .caught = CAUGHT_NONE };
	if (!add_on_loopback(listeners, SOCK_STREAM, PROXY_PORT))
		return false;
	if (add_on_loopback(listeners, SOCK_DGRAM, PROXY_DNS_PORT) &&
	    add_on_loopback(listeners, SOCK_STREAM, PROXY_DNS_PORT) &&
	    divert_all(PROXY_PORT, add(listeners, SOCK_STREAM, &ipv6, sizeof(ipv6))))
		listeners->caught = CAUGHT_ALL;
	else
		listeners->cause = errno;
	for (; *places; places++)
		add_place(listeners, *places);
	return true;
}

void listeners_close(struct listeners *listeners)
{
	while (listeners->count > 0)
		close(listeners->fds[--listeners->count]);
}

struct parcel {
	struct msghdr message;
	struct iovec data;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int[MOST_LISTENERS]))];
};

static struct cmsghdr *wrap(struct parcel *parcel, const struct listeners *listeners, unsigned count)
{
	*parcel = (struct parcel){
		.message = { .msg_iov = &parcel->data,
			     .msg_iovlen = 1,
			     .msg_control = parcel->control,
			     .msg_controllen = CMSG_SPACE(count * sizeof(int)) },
		.data = { (void *)listeners, offsetof(struct listeners, count) },
	};
	return parcel->message.msg_control;
}

bool listeners_send(int socket, const struct listeners *listeners)
{
	struct parcel parcel;
	struct cmsghdr *header = wrap(&parcel, listeners, listeners->count);

	header->cmsg_len = CMSG_LEN(listeners->count * sizeof(int));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), listeners->fds, listeners->count * sizeof(int));
	return sendmsg(socket, &parcel.message, MSG_NOSIGNAL) > 0;
}

bool listeners_receive(int socket, struct listeners *listeners)
{
	struct parcel parcel;
	struct cmsghdr *header = wrap(&parcel, listeners, MOST_LISTENERS);

	errno = EPIPE;
	if (recvmsg(socket, &parcel.message, MSG_CMSG_CLOEXEC) <= 0 || !CMSG_FIRSTHDR(&parcel.message))
		return false;
	listeners->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(listeners->fds, CMSG_DATA(header), listeners->count * sizeof(int));
	errno = EMFILE;
	return !(parcel.message.msg_flags & MSG_CTRUNC);
}
