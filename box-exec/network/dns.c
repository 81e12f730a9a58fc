#include "box-exec/network/dns.h"

#include "box-exec/network/dns-message.h"
#include "box-exec/network/names.h"
#include "box-exec/network/policy.h"
#include "box-exec/network/route.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <resolv.h>
#include <stdatomic.h>

#define OWN_NAME "box" /* the sandbox's */

enum {
	MOST_LOOKUPS = 256,
	MOST_ADDRESSES = 8,
	LONGEST_QUERY = 4096,
	LONGEST_ANSWER = 16 << 10,
	TYPE_HTTPS = 65,
};

struct datagram {
	int socket;
	struct sockaddr_in sender;
	struct dns_query query;
};

static atomic_int lookups;

static GByteArray *reply_empty(const struct dns_query *query, ns_rcode code)
{
	return dns_reply(query, code, NULL, 0);
}

static GByteArray *reply_address(const struct dns_query *query, struct in_addr address)
{
	return dns_reply(query, ns_r_noerror, &address, query->type == ns_t_a);
}

/*
 * A program is connected as soon as it asks, so it could not fall back from an IPv6 address that this machine cannot
 * reach. Those are withheld, with the other records that hold addresses, or would name the machines of the LAN.
 */
static bool is_withheld(ns_type type)
{
	return type == ns_t_aaaa || type == (ns_type)TYPE_HTTPS || type == ns_t_ptr || type == ns_t_any;
}

/* NULL if it takes a lookup. An unlisted name gets none: the query alone could carry data out. */
static GByteArray *answer_at_once(const struct dns_query *query)
{
	const char *name = query->name.host;

	if (query->fault)
		return reply_empty(query, query->fault);
	if (g_str_equal(name, OWN_NAME) || g_str_equal(name, "localhost") || g_str_has_suffix(name, ".localhost"))
		return reply_address(query, (struct in_addr){ htonl(INADDR_LOOPBACK) });
	bool listed = policy_lists_name(name);

	if (!listed && !policy_is_public()) {
		json_auto_t *report = json_pack("{ss ss sb}", "host", name, "protocol", "dns", "allowed", false);

		if (!is_withheld(query->type))
			route_report(report);
		return reply_empty(query, ns_r_nxdomain);
	}
	if (is_withheld(query->type))
		return reply_empty(query, ns_r_noerror);
	/* Names can share a real address, and a rule or a secret is for one name. */
	return listed && query->type == ns_t_a ? reply_address(query, names_make_up(name)) : NULL;
}

static size_t keep_admitted(const struct addrinfo *found, const struct box_endpoint *name, struct in_addr *kept)
{
	size_t count = 0;

	for (; found && count < MOST_ADDRESSES; found = found->ai_next) {
		struct box_endpoint address = { .is_address = true };

		if (found->ai_family != AF_INET)
			continue;
		kept[count] = ((const struct sockaddr_in *)found->ai_addr)->sin_addr;
		inet_ntop(AF_INET, &kept[count], address.host, sizeof(address.host));
		count += policy_admits(name, &address) && names_note(name->host, kept[count]);
	}
	return count;
}

/*
 * Real addresses where they will do, since a program with a guard of its own refuses made-up ones. A made-up one leaves
 * the name to the connection, which can then use IPv6, or be refused with its port and the cause.
 */
static GByteArray *look_up_addresses(const struct dns_query *query)
{
	const struct box_endpoint *name = &query->name;
	struct in_addr kept[MOST_ADDRESSES];
	struct addrinfo *found = NULL;
	int status = getaddrinfo(name->host, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
	size_t count = keep_admitted(found, name, kept);

	g_clear_pointer(&found, freeaddrinfo);
	if (count > 0)
		return dns_reply(query, ns_r_noerror, kept, count);
	if (status == 0 || upstream_for(name, true))
		return reply_address(query, names_make_up(name->host));
	return reply_empty(query, status == EAI_NONAME || status == EAI_NODATA ? ns_r_nxdomain : ns_r_servfail);
}

/* The question is asked anew, so nothing else of the query goes out. */
static GByteArray *look_up_records(const struct dns_query *query)
{
	guint8 answer[LONGEST_ANSWER];
	int length = res_query(query->name.host, ns_c_in, (int)query->type, answer, sizeof(answer));

	if (length >= 0 && length < LONGEST_ANSWER)
		return dns_reply_from(query, answer, length);
	if (length < 0 && h_errno == HOST_NOT_FOUND)
		return reply_empty(query, ns_r_nxdomain);
	return reply_empty(query, length < 0 && h_errno == NO_DATA ? ns_r_noerror : ns_r_servfail);
}

static GByteArray *look_up(const struct dns_query *query)
{
	return query->type == ns_t_a ? look_up_addresses(query) : look_up_records(query);
}

/* Takes over the reply. */
static void send_back(const struct datagram *datagram, GByteArray *reply)
{
	dns_fit_datagram(&datagram->query, reply);
	sendto(datagram->socket, reply->data, reply->len, 0, &datagram->sender, sizeof(datagram->sender));
	g_byte_array_unref(reply);
}

static void *answer_later(void *user)
{
	g_autofree struct datagram *datagram = user;

	send_back(datagram, look_up(&datagram->query));
	lookups--;
	return NULL;
}

static bool start_lookup(const struct datagram *datagram)
{
	struct datagram *copy = g_memdup2(datagram, sizeof(*datagram));
	pthread_t thread;

	if (++lookups <= MOST_LOOKUPS && pthread_create(&thread, NULL, answer_later, copy) == 0)
		return pthread_detach(thread) == 0;
	lookups--;
	g_free(copy);
	return false;
}

void dns_serve_datagram(int socket)
{
	struct datagram datagram = { .socket = socket };
	guint8 bytes[LONGEST_QUERY];
	ssize_t length =
		recvfrom(socket, bytes, sizeof(bytes), 0, &datagram.sender, &(socklen_t){ sizeof(datagram.sender) });

	if (length < 0 || !dns_read_query(bytes, length, &datagram.query))
		return;
	GByteArray *reply = answer_at_once(&datagram.query);

	if (reply || !start_lookup(&datagram))
		send_back(&datagram, reply ? reply : reply_empty(&datagram.query, ns_r_servfail));
}

static bool receive_query(int client, struct dns_query *query)
{
	guint8 bytes[LONGEST_QUERY];
	guint16 length;

	if (recv(client, &length, sizeof(length), MSG_WAITALL) != sizeof(length))
		return false;
	length = ntohs(length);
	return length <= sizeof(bytes) && recv(client, bytes, length, MSG_WAITALL) == length &&
	       dns_read_query(bytes, length, query);
}

void dns_serve_stream(int client)
{
	struct dns_query query;
	bool going = fcntl(client, F_SETFL, 0) == 0;

	while (going && receive_query(client, &query)) {
		g_autoptr(GByteArray) reply = answer_at_once(&query);

		if (!reply)
			reply = look_up(&query);
		guint16 length = htons(reply->len);

		g_byte_array_prepend(reply, (const guint8 *)&length, sizeof(length));
		going = send(client, reply->data, reply->len, 0) == reply->len;
	}
}
