#include "box-exec/limits/disk/refusals.h"

#include "common/base/file.h"

#include <linux/filter.h>
#include <linux/genetlink.h>
#include <linux/quota.h>
#include <sys/socket.h>

/* Loads an attribute's first four bytes, as if they were big-endian. */
#define LOAD_ATTRIBUTE(type) \
	BPF_STMT(BPF_LD | BPF_IMM, NLMSG_HDRLEN + GENL_HDRLEN), BPF_STMT(BPF_LDX | BPF_IMM, type), \
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_NLATTR), BPF_STMT(BPF_MISC | BPF_TAX, 0), \
		BPF_STMT(BPF_LD | BPF_W | BPF_IND, NLA_HDRLEN)
#define IF_EQUAL(value, skip_if_so, skip_if_not) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, GUINT32_TO_BE(value), skip_if_so, skip_if_not)
#define DROP BPF_STMT(BPF_RET | BPF_K, 0)
#define KEEP BPF_STMT(BPF_RET | BPF_K, UINT32_MAX)

/* The kernel does the choosing, so that another sandbox's flood of refusals cannot crowd out this one's. */
int refusals_listen(guint32 project)
{
	struct sock_filter rules[] = {
		LOAD_ATTRIBUTE(QUOTA_NL_A_EXCESS_ID),
		IF_EQUAL(project, 1, 0),
		DROP,
		LOAD_ATTRIBUTE(QUOTA_NL_A_WARNING),
		IF_EQUAL(QUOTA_NL_BHARDWARN, 2, 0),
		IF_EQUAL(QUOTA_NL_IHARDWARN, 1, 0),
		DROP,
		KEEP,
	};
	struct sock_fprog filter = { G_N_ELEMENTS(rules), rules };
	/* This family's group has a fixed number, which is the family's own. */
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = 1U << (GENL_ID_VFS_DQUOT - 1) };
	BOX_AUTO_FD int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_GENERIC);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) < 0 ||
	    setsockopt(fd, SOL_NETLINK, NETLINK_NO_ENOBUFS, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return g_steal_fd(&fd);
}

guint refusals_take(int listener)
{
	enum {
		MOST = 1024 /* more than the socket holds, while a command may be adding to them */
	};
	guint count = 0;

	while (count < MOST && recv(listener, NULL, 0, 0) >= 0)
		count++;
	return count;
}
