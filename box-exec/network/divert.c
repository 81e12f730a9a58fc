#include "box-exec/network/divert.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define NAME "box" /* of the nftables table, and of its chain */

enum {
	ROUTING_TABLE = 100,
	LOOPBACK_INDEX = 1,
	CREATE = NLM_F_CREATE | NLM_F_APPEND,
};

/* Netlink messages that are sent together. What this file writes is of a fixed size, well within the room. */
struct batch {
	_Alignas(struct nlmsghdr) char bytes[2048];
	size_t length;
	struct nlmsghdr *message; /* the last */
};

struct family {
	int number;
	const void *loopback;
	size_t size;
	/* Where a packet's destination is, and how much of it tells that it is the loopback. */
	uint32_t destination_offset, prefix_size;
};

static const struct family ipv4 = { AF_INET, "\177\0\0\1", sizeof(struct in_addr), 16, 1 };
static const struct family ipv6 = { AF_INET6, &in6addr_loopback, sizeof(struct in6_addr), 24, sizeof(struct in6_addr) };

static void *append(struct batch *batch, const void *bytes, size_t size)
{
	void *place = memcpy(batch->bytes + batch->length, bytes, size);

	batch->length += NLMSG_ALIGN(size);
	batch->message->nlmsg_len = batch->bytes + batch->length - (char *)batch->message;
	return place;
}

static void begin_message(struct batch *batch, int type, int flags, const void *head, size_t size)
{
	batch->message = (struct nlmsghdr *)(batch->bytes + batch->length);
	append(batch, &(struct nlmsghdr){ .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags }, NLMSG_HDRLEN);
	append(batch, head, size);
}

static void put(struct batch *batch, int type, const void *value, size_t size)
{
	append(batch, &(struct nlattr){ NLA_HDRLEN + size, type }, NLA_HDRLEN);
	append(batch, value, size);
}

static void put_text(struct batch *batch, int type, const char *text)
{
	put(batch, type, text, strlen(text) + 1);
}

/* In the byte order of nftables. */
static void put_number(struct batch *batch, int type, uint32_t number)
{
	put(batch, type, &(uint32_t){ htonl(number) }, sizeof(uint32_t));
}

static struct nlattr *begin_nest(struct batch *batch, int type)
{
	return append(batch, &(struct nlattr){ .nla_type = type | NLA_F_NESTED }, NLA_HDRLEN);
}

static void end_nest(struct batch *batch, struct nlattr *nest)
{
	nest->nla_len = batch->bytes + batch->length - (char *)nest;
}

/* The attributes that the following statement puts are nested in one of this type. */
#define NESTED(batch, type) \
	for (struct nlattr *nest_##type = begin_nest(batch, type); nest_##type; \
	     end_nest(batch, nest_##type), nest_##type = NULL)

/* The kernel has acted by the time that send returns, and answers only what has failed. */
static bool submit(int netlink, const struct batch *batch)
{
	struct {
		struct nlmsghdr head;
		struct nlmsgerr failure;
	} answer;

	if (netlink < 0 || send(netlink, batch->bytes, batch->length, 0) < 0)
		return false;
	if (recv(netlink, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		return errno == EAGAIN;
	errno = -answer.failure.error;
	return false;
}

/* A table in which every address is this machine's, and a rule that TCP uses it: all, or that to `place`. */
static bool route(const struct family *family, const struct sockaddr_in *place)
{
	bool has_address = place && place->sin_addr.s_addr != INADDR_ANY;
	struct rtmsg local = { .rtm_family = family->number,
			       .rtm_table = ROUTING_TABLE,
			       .rtm_protocol = RTPROT_STATIC,
			       .rtm_scope = RT_SCOPE_HOST,
			       .rtm_type = RTN_LOCAL };
	struct fib_rule_hdr rule = { .family = family->number,
				     .dst_len = has_address ? 32 : 0,
				     .table = ROUTING_TABLE,
				     .action = FR_ACT_TO_TBL };
	struct batch batch = { 0 };

	begin_message(&batch, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, &local, sizeof(local));
	put(&batch, RTA_OIF, &(uint32_t){ LOOPBACK_INDEX }, sizeof(uint32_t));
	/* Answers then go to the loopback, and are not diverted in their turn. */
	put(&batch, RTA_PREFSRC, family->loopback, family->size);
	begin_message(&batch, RTM_NEWRULE, CREATE, &rule, sizeof(rule));
	put(&batch, FRA_IP_PROTO, &(uint8_t){ IPPROTO_TCP }, 1);
	if (has_address)
		put(&batch, FRA_DST, &place->sin_addr, sizeof(place->sin_addr));
	if (place) {
		struct fib_rule_port_range ports = { ntohs(place->sin_port), ntohs(place->sin_port) };

		put(&batch, FRA_DPORT_RANGE, &ports, sizeof(ports));
	}
	int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	bool routed = submit(netlink, &batch);

	if (netlink >= 0)
		close(netlink);
	return routed;
}

bool divert_place(const struct sockaddr_in *place)
{
	return route(&ipv4, place);
}

static void begin_change(struct batch *batch, int change, const struct family *family)
{
	begin_message(batch, NFNL_SUBSYS_NFTABLES << 8 | change, CREATE,
		      &(struct nfgenmsg){ .nfgen_family = family->number }, sizeof(struct nfgenmsg));
}

#define EXPRESSION(batch, name) \
	NESTED(batch, NFTA_LIST_ELEM) \
	if (put_text(batch, NFTA_EXPR_NAME, name), true) \
	NESTED(batch, NFTA_EXPR_DATA)

static void put_comparison(struct batch *batch, enum nft_cmp_ops operation, const void *value, size_t size)
{
	EXPRESSION(batch, "cmp")
	{
		put_number(batch, NFTA_CMP_SREG, NFT_REG_1);
		put_number(batch, NFTA_CMP_OP, operation);
		NESTED(batch, NFTA_CMP_DATA)
		put(batch, NFTA_DATA_VALUE, value, size);
	}
}

static void put_constant(struct batch *batch, enum nft_registers destination, const void *value, size_t size)
{
	EXPRESSION(batch, "immediate")
	{
		put_number(batch, NFTA_IMMEDIATE_DREG, destination);
		NESTED(batch, NFTA_IMMEDIATE_DATA)
		put(batch, NFTA_DATA_VALUE, value, size);
	}
}

/* As nft(8) would have it: daddr != LOOPBACK tproxy to LOOPBACK:PORT. Unlike a redirect, that needs no conntrack. */
static void put_rule(struct batch *batch, const struct family *family, int port)
{
	EXPRESSION(batch, "payload")
	{
		put_number(batch, NFTA_PAYLOAD_DREG, NFT_REG_1);
		put_number(batch, NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
		put_number(batch, NFTA_PAYLOAD_OFFSET, family->destination_offset);
		put_number(batch, NFTA_PAYLOAD_LEN, family->prefix_size);
	}
	put_comparison(batch, NFT_CMP_NEQ, family->loopback, family->prefix_size);
	put_constant(batch, NFT_REG_1, family->loopback, family->size);
	put_constant(batch, NFT_REG_2, &(uint16_t){ htons(port) }, sizeof(uint16_t));
	EXPRESSION(batch, "tproxy")
	{
		put_number(batch, NFTA_TPROXY_FAMILY, family->number);
		put_number(batch, NFTA_TPROXY_REG_ADDR, NFT_REG_1);
		put_number(batch, NFTA_TPROXY_REG_PORT, NFT_REG_2);
	}
}

static void put_table(struct batch *batch, const struct family *family, int port)
{
	begin_change(batch, NFT_MSG_NEWTABLE, family);
	put_text(batch, NFTA_TABLE_NAME, NAME);

	begin_change(batch, NFT_MSG_NEWCHAIN, family);
	put_text(batch, NFTA_CHAIN_TABLE, NAME);
	put_text(batch, NFTA_CHAIN_NAME, NAME);
	NESTED(batch, NFTA_CHAIN_HOOK)
	{
		put_number(batch, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
		put_number(batch, NFTA_HOOK_PRIORITY, 0);
	}

	begin_change(batch, NFT_MSG_NEWRULE, family);
	put_text(batch, NFTA_RULE_TABLE, NAME);
	put_text(batch, NFTA_RULE_CHAIN, NAME);
	NESTED(batch, NFTA_RULE_EXPRESSIONS)
	put_rule(batch, family, port);
}

bool divert_all(int port, bool with_ipv6)
{
	const struct nfgenmsg transaction = { .res_id = htons(NFNL_SUBSYS_NFTABLES) };
	struct batch batch = { 0 };

	begin_message(&batch, NFNL_MSG_BATCH_BEGIN, 0, &transaction, sizeof(transaction));
	put_table(&batch, &ipv4, port);
	if (with_ipv6)
		put_table(&batch, &ipv6, port);
	begin_message(&batch, NFNL_MSG_BATCH_END, 0, &transaction, sizeof(transaction));
	if (!submit(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER), &batch))
		return false;
	/* Names have IPv4 addresses alone, so a kernel that cannot do this costs only connections to IPv6 numbers. */
	if (with_ipv6)
		route(&ipv6, NULL);
	return route(&ipv4, NULL);
}
