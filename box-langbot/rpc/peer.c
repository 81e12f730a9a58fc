#include "box-langbot/rpc/peer.h"

#include "common/base/file.h"
#include "common/spec/system-paths.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define PID_LIMIT (1U << 22)

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static void split_address(const union address *address, __be32 host[4], __be16 *port)
{
	if (address->any.sa_family == AF_INET) {
		host[0] = address->v4.sin_addr.s_addr;
		*port = address->v4.sin_port;
	} else {
		memcpy(host, &address->v6.sin6_addr, sizeof(address->v6.sin6_addr));
		*port = address->v6.sin6_port;
	}
}

static bool name_other_end(int fd, struct inet_diag_req_v2 *query)
{
	union address ours = { 0 }, theirs = { 0 };

	if (getsockname(fd, &ours.any, &(socklen_t){ sizeof(ours) }) < 0 ||
	    getpeername(fd, &theirs.any, &(socklen_t){ sizeof(theirs) }) < 0)
		return false;
	*query = (struct inet_diag_req_v2){
		.sdiag_family = ours.any.sa_family,
		.sdiag_protocol = IPPROTO_TCP,
		.id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE },
	};
	split_address(&theirs, query->id.idiag_src, &query->id.idiag_sport);
	split_address(&ours, query->id.idiag_dst, &query->id.idiag_dport);
	return true;
}

/* See sock_diag(7). The kernel has answered by the time that send returns. A failure leaves the cause in errno. */
static bool find_other_end(int fd, struct inet_diag_msg *found)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 query;
	} request = { .header = { sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0 } };
	struct {
		struct nlmsghdr header;
		union {
			struct inet_diag_msg found;
			struct nlmsgerr failure;
		};
	} reply = { 0 };
	BOX_AUTO_FD int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

	if (kernel < 0 || !name_other_end(fd, &request.query) || send(kernel, &request, sizeof(request), 0) < 0 ||
	    recv(kernel, &reply, sizeof(reply), MSG_DONTWAIT) < 0)
		return false;
	if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
		errno = -reply.failure.error;
		return false;
	}
	*found = reply.found;
	/* A socket that has been closed can pass for root's, and one that has gone for a listener on its port. */
	errno = ENOTCONN;
	return found->idiag_state == TCP_ESTABLISHED && found->idiag_inode != 0;
}

static bool shares_our_user_namespace(int process)
{
	struct stat ours, theirs;

	return stat("/proc/self/ns/user", &ours) == 0 && fstatat(process, "ns/user", &theirs, 0) == 0 &&
	       box_same_file(&ours, &theirs);
}

/* Reading the links, unlike following them, cannot hang on a remote file system. */
static bool holds_socket(int process, unsigned inode)
{
	BOX_AUTO_FD int descriptors = openat(process, "fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_autoptr(GPtrArray) names = descriptors < 0 ? NULL : box_list_directory(descriptors);
	g_autofree char *wanted = g_strdup_printf("socket:[%u]", inode);

	for (guint i = 0; names && i < names->len; i++) {
		char target[32] = "";

		if (readlinkat(descriptors, names->pdata[i], target, sizeof(target) - 1) > 0 &&
		    g_str_equal(target, wanted))
			return true;
	}
	return false;
}

/* Every sandbox has a user namespace of its own. Looking for a holder outside leaves a command nothing to hide from. */
static bool is_held_outside_sandboxes(const struct inet_diag_msg *peer)
{
	BOX_AUTO_FD int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_autoptr(GPtrArray) names = proc < 0 ? NULL : box_list_directory(proc);

	for (guint i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];
		BOX_AUTO_FD int process =
			g_ascii_isdigit(*name) ? openat(proc, name, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
		struct stat st;

		if (process >= 0 && fstat(process, &st) == 0 && st.st_uid == peer->idiag_uid &&
		    shares_our_user_namespace(process) && holds_socket(process, peer->idiag_inode))
			return true;
	}
	return false;
}

bool peer_check_trusted(int fd, GError **error)
{
	struct inet_diag_msg peer;

	if (!find_other_end(fd, &peer))
		return box_fail_errno(error, "cannot tell whose it is: cannot find its socket");
	/* No sandbox is root. An ordinary user's are that user. */
	if (peer.idiag_uid == 0)
		return true;
	if (peer.idiag_uid - BOX_FIRST_UNUSED_ID < PID_LIMIT && peer.idiag_uid != geteuid())
		return box_fail(error, BOX_PERMISSION_DENIED, NULL, "it is from a sandbox of root's");
	if (peer.idiag_uid != geteuid())
		return box_fail(
			error, BOX_PERMISSION_DENIED, NULL,
			"it is from user %u, and without a token only root and the server's own user are served",
			peer.idiag_uid);
	return is_held_outside_sandboxes(&peer) ||
	       box_fail(error, BOX_PERMISSION_DENIED, NULL,
			"it is from a sandbox, or from a process of user %u that box cannot tell from one",
			peer.idiag_uid);
}
