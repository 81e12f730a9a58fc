/* What the sandbox's DNS server reads. The C library's own parser checks each reply. */
#include "box-exec/network/dns-message.h"
#include "tests/fuzz/fuzz.h"

static void check_reply(const struct dns_query *query, const GByteArray *reply, int answers)
{
	ns_msg message;
	ns_rr question;

	g_assert_cmpint(ns_initparse(reply->data, (int)reply->len, &message), ==, 0);
	g_assert_cmpint(ns_msg_count(message, ns_s_an), ==, answers);
	if (query->fault)
		return;
	g_assert_cmpint(ns_parserr(&message, ns_s_qd, 0, &question), ==, 0);
	g_assert_cmpint(g_ascii_strcasecmp(ns_rr_name(question), query->name.host), ==, 0);
	g_assert_cmpint(ns_rr_type(question), ==, query->type);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct dns_query query;

	if (!dns_read_query(data, size, &query))
		return 0;
	g_autoptr(GByteArray) reply = dns_reply(&query, query.fault, &(struct in_addr){ 1 }, !query.fault);
	g_autoptr(GByteArray) passed_on = dns_reply_from(&query, data, size);

	check_reply(&query, reply, !query.fault);
	dns_fit_datagram(&query, passed_on);
	g_assert_cmpuint(passed_on->len, <=, NS_PACKETSZ);
	return 0;
}
