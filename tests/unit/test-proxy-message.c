#include "box-exec/network/message.h"

/* Feeds a request in pieces of `step` bytes. */
static enum progress feed(struct message *request, const char *text, size_t step)
{
	enum progress progress = NEEDS_MORE;
	size_t length = strlen(text), at = 0, used = 0;

	message_init(request, HTTP_REQUEST);
	for (; progress == NEEDS_MORE && at < length; at += used)
		progress = message_read_head(request, text + at, MIN(step, length - at), &used);
	if (progress == COMPLETE && !message_locate(request, NULL))
		return MALFORMED;
	for (; progress != MALFORMED && at < length; at += step)
		progress = message_read_body(request, text + at, MIN(step, length - at), &used);
	return progress;
}

static void test_any_split(void)
{
	static const char text[] =
		"POST http://u:p@A.Test.:81?q#f HTTP/1.1\r\nHost: b.test\r\nEmpty:\r\nA: b c\r\n"
		"Proxy-Authorization: x\r\nContent-Length: 4\r\n\r\nbodyGET http://b.test/ HTTP/1.1\r\n\r\n";

	for (size_t step = 1; step < sizeof(text); step++) {
		g_auto(Message) request;

		g_assert_cmpint(feed(&request, text, step), ==, COMPLETE);
		g_assert_cmpstr(request.authority, ==, "a.test:81");
		g_assert_cmpstr(request.path, ==, "/?q");
		g_autofree char *lines = message_header_lines(&request, NULL);

		g_assert_cmpstr(lines, ==, "Empty: \r\nA: b c\r\nContent-Length: 4\r\n");
		g_assert_cmpstr(request.body->str, ==, "body");
	}
}

static void test_chunks_are_framed_anew(void)
{
	g_auto(Message) request;

	g_assert_cmpint(feed(&request,
			     "PUT http://[::1]/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
			     "02;note\r\nab\r\n0\r\nTrailer: x\r\n\r\nmore",
			     1000),
			==, COMPLETE);
	g_assert_cmpstr(request.authority, ==, "[::1]");
	g_autoptr(GString) framed = g_string_new(NULL);

	message_frame(framed, request.body, request.framing, request.ended);
	g_assert_cmpstr(framed->str, ==, "2\r\nab\r\n0\r\n\r\n");
}

static void test_malformed(void)
{
	g_autofree char *filler = g_strnfill(LONGEST_HEAD, 'a');
	g_autofree char *huge = g_strconcat("GET http://a.test/ HTTP/1.1\r\nA: ", filler, "\r\n\r\n", NULL);
	g_autoptr(GString) many = g_string_new("GET http://a.test/ HTTP/1.1\r\n");

	for (int i = 0; i <= MOST_HEADERS; i++)
		g_string_append(many, "a: b\r\n");
	const char *const cases[] = {
		"hello\r\n",
		"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET ftp://a.test/ HTTP/1.1\r\n\r\n",
		"GET http://a.test:0/ HTTP/1.1\r\n\r\n",
		"GET http://0x7f.1/ HTTP/1.1\r\n\r\n",
		"CONNECT a.test HTTP/1.1\r\n\r\n",
		"CONNECT a.test:65536 HTTP/1.1\r\n\r\n",
		"GET http://a.test/ HTTP/1.1\r\nHost : b.test\r\n\r\n",
		"PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
		"PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
		"PUT http://a.test/ HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n",
		"PUT http://a.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
		"PUT http://a.test/ HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n",
		"PUT http://a.test/ HTTP/1.1\r\nTransfer-Encoding:\r\nContent-Length: 1\r\n\r\n",
		"PUT http://a.test/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
		"PUT http://a.test/ HTTP/1.1\r\nContent-Length: +1\r\n\r\n",
		"GET http://*.a.test/ HTTP/1.1\r\n\r\n",
		"GET http://a.test/ HTTP/2.0\r\n\r\n",
		"GET http://a.test/ HTTP/1.1\r\nA: b\rxContent-Length: 1\r\n\r\n",
		huge,
		g_string_append(many, "\r\n")->str,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_auto(Message) request;

		if (feed(&request, cases[i], 4096) != MALFORMED)
			g_error("%.80s was not refused", cases[i]);
		g_assert_nonnull(request.fault);
	}
}

static void test_socks(void)
{
	static const guint8 named[] = { 5, 1, 0, 3, 3, 'A', '.', 'b', 1, 187 },
			    v4[] = { 5, 1, 0, 1, 10, 0, 0, 1, 0, 80 }, v6[] = { 5, 1, 0, 4, [19] = 1, 0, 80 },
			    udp[] = { 5, 3, 0, 1, 10, 0, 0, 1, 0, 80 }, nul[] = { 5, 1, 0, 3, 3, 'a', 0, 'b', 0, 80 };
	struct box_endpoint endpoint;
	size_t used;

	for (size_t length = 0; length < sizeof(named); length++)
		g_assert_cmpint(socks_read_request(named, length, &used, &endpoint), ==, NEEDS_MORE);
	g_assert_cmpint(socks_read_request(named, sizeof(named), &used, &endpoint), ==, COMPLETE);
	g_assert_cmpstr(endpoint.host, ==, "a.b");
	g_assert_cmpint(endpoint.port, ==, 443);
	g_assert_cmpint(socks_read_request(v4, sizeof(v4), &used, &endpoint), ==, COMPLETE);
	g_assert_cmpstr(endpoint.host, ==, "10.0.0.1");
	g_assert_cmpint(socks_read_request(v6, sizeof(v6), &used, &endpoint), ==, COMPLETE);
	g_assert_cmpstr(endpoint.host, ==, "::1");
	g_assert_cmpint(socks_read_request(udp, sizeof(udp), &used, &endpoint), ==, MALFORMED);
	g_assert_cmpint(socks_read_request(nul, sizeof(nul), &used, &endpoint), ==, MALFORMED);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/proxy/any-split", test_any_split);
	g_test_add_func("/proxy/chunks", test_chunks_are_framed_anew);
	g_test_add_func("/proxy/malformed", test_malformed);
	g_test_add_func("/proxy/socks", test_socks);
	return g_test_run();
}
