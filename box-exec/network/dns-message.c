#include "box-exec/network/dns-message.h"

enum {
	TTL_SEC = 30
};

static HEADER *header_of(GByteArray *reply)
{
	return (HEADER *)reply->data;
}

/* A question's name has nothing before it to point to, so it is never compressed. */
static ns_rcode read_question(const guint8 *bytes, size_t length, struct dns_query *query)
{
	char name[NS_MAXCDNAME];
	size_t at = NS_HFIXEDSZ, used = 0;
	bool has_dot = false;

	for (; at < length && bytes[at]; at += 1 + bytes[at]) {
		size_t size = bytes[at];

		if (size > NS_MAXLABEL || at + 1 + size > length || used + size + 1 >= sizeof(name))
			return ns_r_formerr;
		has_dot |= memchr(bytes + at + 1, '.', size) != NULL;
		memcpy(name + used, bytes + at + 1, size);
		used += size;
		name[used++] = '.';
	}
	if (at + 1 + NS_QFIXEDSZ > length)
		return ns_r_formerr;
	query->length = at + 1 + NS_QFIXEDSZ;
	query->type = bytes[at + 1] << 8 | bytes[at + 2];
	if ((bytes[at + 3] << 8 | bytes[at + 4]) != ns_c_in)
		return ns_r_notimpl;
	return has_dot || !box_endpoint_set(&query->name, name, used, 0) || query->name.is_address ? ns_r_nxdomain
												   : ns_r_noerror;
}

bool dns_read_query(const guint8 *bytes, size_t length, struct dns_query *query)
{
	HEADER header;

	if (length < sizeof(header))
		return false;
	memcpy(&header, bytes, sizeof(header));
	*query = (struct dns_query){ .length = sizeof(header) };
	if (header.opcode != ns_o_query)
		query->fault = ns_r_notimpl;
	else
		query->fault = ntohs(header.qdcount) == 1 ? read_question(bytes, length, query) : ns_r_formerr;
	memcpy(query->bytes, bytes, query->length);
	return !header.qr;
}

GByteArray *dns_reply(const struct dns_query *query, ns_rcode code, const struct in_addr *addresses, size_t count)
{
	/* It starts with a pointer to the question's name. */
	static const guint8 record[] = {
		NS_CMPRSFLGS, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, TTL_SEC, 0, sizeof(*addresses),
	};
	GByteArray *reply = g_byte_array_append(g_byte_array_new(), query->bytes, query->length);
	HEADER asked = *header_of(reply);

	*header_of(reply) = (HEADER){ .id = asked.id,
				      .opcode = asked.opcode,
				      .rd = asked.rd,
				      .qr = 1,
				      .ra = 1,
				      .rcode = code,
				      .qdcount = htons(query->length > NS_HFIXEDSZ),
				      .ancount = htons(count) };
	for (size_t i = 0; i < count; i++) {
		g_byte_array_append(reply, record, sizeof(record));
		g_byte_array_append(reply, (const guint8 *)&addresses[i], sizeof(*addresses));
	}
	return reply;
}

/* The question is as long in both, so the records' pointers stay right. */
GByteArray *dns_reply_from(const struct dns_query *query, const guint8 *answer, size_t length)
{
	HEADER theirs;

	if (length < query->length)
		return dns_reply(query, ns_r_servfail, NULL, 0);
	GByteArray *reply = dns_reply(query, ns_r_noerror, NULL, 0);

	memcpy(&theirs, answer, sizeof(theirs));
	header_of(reply)->ancount = theirs.ancount;
	header_of(reply)->nscount = theirs.nscount;
	header_of(reply)->arcount = theirs.arcount;
	return g_byte_array_append(reply, answer + query->length, length - query->length);
}

void dns_fit_datagram(const struct dns_query *query, GByteArray *reply)
{
	HEADER *header = header_of(reply);

	if (reply->len <= NS_PACKETSZ)
		return;
	header->tc = 1;
	header->ancount = header->nscount = header->arcount = 0;
	g_byte_array_set_size(reply, query->length);
}
