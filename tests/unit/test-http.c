/* Plain requests, whose bodies and late answers no route of box-langbot uses. The client shares the server's loop. */
#include "common/base/file.h"
#include "common/serving/http.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define POST "POST /x HTTP/1.1\r\nHost: localhost\r\n"

static struct box_http_server *server;
static struct box_http *request;
static char *body;
static int drains;

static void on_message(G_GNUC_UNUSED void *user, const char *bytes, size_t length)
{
	body = g_strndup(bytes, length);
}

static void on_drained(G_GNUC_UNUSED void *user)
{
	drains++;
}

static void on_closed(G_GNUC_UNUSED void *user)
{
	request = NULL;
	g_clear_pointer(&body, g_free);
}

static void route(struct box_http *http)
{
	static const struct box_http_handlers handlers = { on_message, on_drained, on_closed };

	request = http;
	box_http_accept(http, &handlers, NULL);
}

static void say(int fd, const char *text)
{
	g_assert_cmpint(write(fd, text, strlen(text)), ==, (ssize_t)strlen(text));
}

static int ask(const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(box_http_port(server)) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	g_assert_no_errno(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	say(fd, text);
	return fd;
}

static void expect(int fd, const char *text)
{
	g_autoptr(GString) seen = g_string_new(NULL);

	while (!g_str_has_suffix(seen->str, text)) {
		char byte = 0;
		ssize_t count = recv(fd, &byte, 1, MSG_DONTWAIT);

		g_assert_cmpint(count, !=, 0);
		if (count > 0)
			g_string_append_c(seen, byte);
		else
			g_main_context_iteration(NULL, FALSE);
	}
}

static void await_body(const char *text)
{
	while (!body)
		g_main_context_iteration(NULL, TRUE);
	g_assert_cmpstr(body, ==, text);
}

static void await_close(void)
{
	while (request)
		g_main_context_iteration(NULL, TRUE);
}

static void test_late_answers(void)
{
	BOX_AUTO_FD int fd = ask(POST "Content-Length: 5\r\n\r\nhello");

	await_body("hello");
	box_http_respond(request, 202, (const char *[]){ "X-Name", "value", NULL }, "first");
	expect(fd, "X-Name: value");
	expect(fd, "first");
	await_close();
	say(fd, POST "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n");
	await_body("abc");
	box_http_respond(request, 200, NULL, "second");
	expect(fd, "second");
	await_close();
}

static void test_stream(void)
{
	BOX_AUTO_FD int fd = ask(POST "Content-Length: 0\r\n\r\n");

	await_body("");
	drains = 0;
	box_http_begin(request, 200, NULL);
	expect(fd, "\r\n\r\n");
	box_http_send(request, "one", 3);
	g_assert_cmpuint(box_http_backlog(request), ==, 3);
	expect(fd, "one");
	g_assert_cmpint(drains, ==, 1);
	box_http_send(request, "two", 3);
	box_http_end(request, false);
	expect(fd, "two\r\n0\r\n\r\n");
	await_close();
}

static void test_peer_leaves(void)
{
	for (int streaming = 0; streaming < 2; streaming++) {
		int fd = ask(POST "Content-Length: 1\r\n\r\nx");

		await_body("x");
		if (streaming) {
			box_http_begin(request, 200, NULL);
			expect(fd, "\r\n\r\n");
		}
		close(fd);
		await_close();
	}
}

static void test_large_bodies(void)
{
	BOX_AUTO_FD int declared = ask(POST "Content-Length: 9\r\n\r\n");

	expect(declared, " 413 ");
	await_close();
	BOX_AUTO_FD int chunked = ask(POST "Transfer-Encoding: chunked\r\n\r\n5\r\nabcde\r\n4\r\nfghi\r\n0\r\n\r\n");

	expect(chunked, " 413 ");
	await_close();
}

static void test_stop_while_waiting(void)
{
	BOX_AUTO_FD int fd = ask(POST "Content-Length: 1\r\n\r\nx");

	await_body("x");
	g_assert_cmpint(fd, >=, 0);
	g_clear_pointer(&server, box_http_stop);
	g_assert_null(request);
	server = box_http_listen("127.0.0.1", 0, 8, route, NULL);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	alarm(30);
	server = box_http_listen("127.0.0.1", 0, 8, route, NULL);
	g_assert_nonnull(server);
	g_test_add_func("/http/late-answers", test_late_answers);
	g_test_add_func("/http/stream", test_stream);
	g_test_add_func("/http/peer-leaves", test_peer_leaves);
	g_test_add_func("/http/large-bodies", test_large_bodies);
	g_test_add_func("/http/stop-while-waiting", test_stop_while_waiting);
	int status = g_test_run();

	box_http_stop(server);
	return status;
}
