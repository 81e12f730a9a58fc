/* DNS queries from a sandbox, and the replies to them (RFC 1035). Nothing here touches a socket. */
#pragma once

#include "common/settings/hosts.h"

#include <arpa/nameser.h>
#include <netinet/in.h>

struct dns_query {
	guint8 bytes[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ]; /* its header and question */
	size_t length;
	ns_rcode fault; /* unless that is ns_r_noerror, it is the answer, and the rest means nothing */
	ns_type type;
	struct box_endpoint name;
};

/* Returns false for what is no query, and deserves no reply. */
bool dns_read_query(const guint8 *bytes, size_t length, struct dns_query *query);

GByteArray *dns_reply(const struct dns_query *query, ns_rcode code, const struct in_addr *addresses, size_t count);

/* Makes a reply of another server's answer to the same question. */
GByteArray *dns_reply_from(const struct dns_query *query, const guint8 *answer, size_t length);

/* Empties a reply that is too long for UDP, and marks it so that the client asks again by TCP. */
void dns_fit_datagram(const struct dns_query *query, GByteArray *reply);
