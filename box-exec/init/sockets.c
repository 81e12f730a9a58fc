#include "box-exec/init/sockets.h"

#include "box-exec/channels.h"
#include "box-exec/init/bpf.h"
#include "box-exec/network/contract.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	MOST_FRESH = 256,
};

static bool started, diverting;

/*
 * A container may not take a descriptor from another process, so to divert a connection box-init needs a copy of the
 * socket. It has one of the latest sockets, until they are put to use: after that a copy would keep them open.
 */
static struct {
	int fd;
	ino_t inode; /* 0: the place is free */
} fresh[MOST_FRESH];

void sockets_start(bool diverts)
{
	started = true;
	diverting = diverts;
}

unsigned sockets_write_filter(struct sock_filter *filter, unsigned action)
{
	/* Where nobody listens, socket has failed already, and these calls are for other families. */
	unsigned watched = action == SECCOMP_RET_USER_NOTIF ? action : SECCOMP_RET_ALLOW;
	unsigned used = diverting ? watched : SECCOMP_RET_ALLOW;
	const struct sock_filter instructions[] = {
		LOAD(nr),
		/* An IPv6 socket would change its device by binding to a link-local address. */
		IF(BPF_JEQ, SYS_socket, 0, 6),
		LOAD(args[0]),
		IF(BPF_JEQ, AF_INET, 0, 1),
		RETURN(action),
		IF(BPF_JEQ, AF_INET6, 0, 1),
		RETURN(SECCOMP_RET_ERRNO | EAFNOSUPPORT),
		RETURN(SECCOMP_RET_ALLOW),
		/* Untying takes a capability, but a pod's template could grant that. A group is joined aloud. */
		IF(BPF_JEQ, SYS_setsockopt, 0, 13),
		LOAD(args[1]),
		IF(BPF_JEQ, SOL_SOCKET, 0, 3),
		LOAD(args[2]),
		IF(BPF_JEQ, SO_BINDTODEVICE, 7, 0),
		IF(BPF_JEQ, SO_BINDTOIFINDEX, 6, 7),
		IF(BPF_JEQ, IPPROTO_IP, 0, 6),
		LOAD(args[2]),
		IF(BPF_JEQ, IP_ADD_MEMBERSHIP, 3, 0),
		IF(BPF_JEQ, IP_ADD_SOURCE_MEMBERSHIP, 2, 0),
		IF(BPF_JEQ, MCAST_JOIN_GROUP, 1, 0),
		IF(BPF_JEQ, MCAST_JOIN_SOURCE_GROUP, 0, 1),
		RETURN(SECCOMP_RET_ERRNO | EPERM),
		RETURN(SECCOMP_RET_ALLOW),
		/* The rest is for convenience, and holds nothing. The lengths leave out most Unix sockets. */
		IF(BPF_JEQ, SYS_connect, 0, 5),
		LOAD(args[2]),
		IF(BPF_JEQ, sizeof(struct sockaddr_in), 1, 0),
		IF(BPF_JEQ, sizeof(struct sockaddr_storage), 0, 1),
		RETURN(watched),
		RETURN(SECCOMP_RET_ALLOW),
		IF(BPF_JEQ, SYS_bind, 1, 0),
		IF(BPF_JEQ, SYS_listen, 0, 1),
		RETURN(used),
	};

	_Static_assert(sizeof(instructions) <= SOCKETS_LONGEST_FILTER * sizeof(*filter), "the filter has grown");
	memcpy(filter, instructions, sizeof(instructions));
	return started ? sizeof(instructions) / sizeof(*instructions) : 0;
}

/*
 * A datagram can name a device of its own, in memory that no filter reads. So a UDP socket can neither send nor
 * receive, and the kernel has no way to undo that. Programs still need one, to list interfaces or to hold a port.
 */
static bool silence(int fd)
{
	struct sock_fprog drop_all = { 1, &(struct sock_filter)RETURN(0) };

	return (shutdown(fd, SHUT_WR) == 0 || errno == ENOTCONN) &&
	       setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &drop_all, sizeof(drop_all)) == 0 &&
	       setsockopt(fd, SOL_SOCKET, SO_LOCK_FILTER, &(int){ 1 }, sizeof(int)) == 0;
}

/* Takes over the descriptor. */
static void keep_fresh(int fd)
{
	static unsigned next;
	struct stat st;

	if (fresh[next].inode)
		close(fresh[next].fd);
	fresh[next].fd = fd;
	fresh[next].inode = fstat(fd, &st) == 0 ? st.st_ino : (ino_t)-1;
	next = (next + 1) % MOST_FRESH;
}

/* The copy of the call's socket, which is then to be closed; or -1. */
static int take_fresh(const struct caller *caller)
{
	int named = diverting ? caller_open(caller, (int)caller->call.data.args[0], "", AT_EMPTY_PATH) : -1;
	struct stat st;
	bool is_socket = named >= 0 && fstat(named, &st) == 0 && S_ISSOCK(st.st_mode);

	if (named >= 0)
		close(named);
	for (unsigned i = 0; is_socket && i < MOST_FRESH; i++) {
		if (fresh[i].inode && fresh[i].inode == st.st_ino) {
			fresh[i].inode = 0;
			return fresh[i].fd;
		}
	}
	return -1;
}

/* All that decides is in registers, which the command cannot change meanwhile. */
static void make_socket(const struct caller *caller)
{
	int type = (int)caller->call.data.args[1], protocol = (int)caller->call.data.args[2];
	int kind = type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
	bool tcp = kind == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP);
	bool udp = kind == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP);

	errno = EPROTONOSUPPORT;
	int fd = tcp || udp ? socket(AF_INET, type | SOCK_CLOEXEC, protocol) : -1;
	bool held =
		fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof("lo")) == 0 && (tcp || silence(fd));

	if (caller_give(caller, held ? fd : -errno, type & SOCK_CLOEXEC) && tcp && diverting)
		keep_fresh(fd);
	else if (fd >= 0)
		close(fd);
}

/* The pod's name stands for an address of its own, which is not the loopback's. */
static bool is_own(struct in_addr address)
{
	struct sockaddr_in place = { .sin_family = AF_INET, .sin_addr = address };

	if (ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
		return true;
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool bound = bind(fd, (struct sockaddr *)&place, sizeof(place)) == 0;

	close(fd);
	return bound;
}

static int divert(int copy, const struct sockaddr_in *destination)
{
	if (channels_count() == CHANNELS_MOST)
		return -ENOBUFS;
	int ours = channels_pair_with(copy);

	if (ours < 0)
		return -errno;
	channels_dial(ours, (struct box_place){ destination->sin_addr.s_addr, ntohs(destination->sin_port) });
	return 0;
}

/* Left to the kernel, a connection to the outside would go round the loopback until it timed out. */
static void route(const struct caller *caller, int copy)
{
	struct sockaddr_in to;
	bool known = caller_read(caller, caller->call.data.args[1], &to, sizeof(to)) == sizeof(to) &&
		     to.sin_family == AF_INET;
	bool asks_resolver = known && copy >= 0 && to.sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
			     to.sin_port == htons(PROXY_DNS_PORT);

	if (!known || (is_own(to.sin_addr) && !asks_resolver))
		caller_continue(caller);
	else
		caller_answer(caller, copy >= 0 && caller_waits(caller) ? divert(copy, &to) : -ENETUNREACH);
}

bool sockets_serve(const struct caller *caller)
{
	int call = caller->call.data.nr;

	if (call == SYS_socket) {
		make_socket(caller);
		return true;
	}
	if (call != SYS_connect && call != SYS_bind && call != SYS_listen)
		return false;
	int copy = take_fresh(caller);

	if (call == SYS_connect)
		route(caller, copy);
	else
		caller_continue(caller);
	if (copy >= 0)
		close(copy);
	return true;
}
