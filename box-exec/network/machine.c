#include "box-exec/network/machine.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/rtnetlink.h>
#include <unistd.h>

static int kernel = -1;
static GMutex turn;

bool machine_open(GError **error)
{
	kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	return kernel >= 0 || box_fail_errno(error, "the proxy cannot ask the kernel for this machine's addresses");
}

/* These are what a missing route gives, and an unreachable, prohibited or black-hole one. */
static bool means_no_route(int cause)
{
	return cause == ENETUNREACH || cause == EHOSTUNREACH || cause == EACCES || cause == EINVAL;
}

/* The route, unlike a list of the interfaces' addresses, also knows a whole range that is delivered locally. */
bool machine_has(const struct box_endpoint *address)
{
	int family = strchr(address->host, ':') ? AF_INET6 : AF_INET;
	size_t size = family == AF_INET6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct rtattr attribute;
		struct in6_addr destination;
	} question = {
		.header = { .nlmsg_len = NLMSG_LENGTH(sizeof(struct rtmsg)) + RTA_LENGTH(size),
			    .nlmsg_type = RTM_GETROUTE,
			    .nlmsg_flags = NLM_F_REQUEST },
		.route = { .rtm_family = family, .rtm_dst_len = size * CHAR_BIT },
		.attribute = { RTA_LENGTH(size), RTA_DST },
	};
	struct {
		struct nlmsghdr header;
		union {
			struct rtmsg route;
			int error;
		};
	} answer;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&turn);

	/* The answer is queued before send returns, and what does not fit of it is dropped. */
	if (inet_pton(family, address->host, &question.destination) != 1 ||
	    send(kernel, &question, question.header.nlmsg_len, 0) < 0 ||
	    recv(kernel, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer))
		return true;
	if (answer.header.nlmsg_type == NLMSG_ERROR)
		return !means_no_route(-answer.error);
	return answer.route.rtm_type != RTN_UNICAST;
}
