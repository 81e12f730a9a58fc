/* What the proxy reads: HTTP requests and responses, and SOCKS. */
#include "box-exec/network/message.h"
#include "tests/fuzz/fuzz.h"

/* A stray CR, LF or NUL would let the next parser see a header that this one did not. */
static void check_lines(const char *headers)
{
	for (const char *line = headers; *line; line += 2) {
		g_assert_true(!g_ascii_isspace(*line) && g_ascii_strncasecmp(line, "host:", strlen("host:")) != 0);
		line += strcspn(line, "\r\n");
		g_assert_true(line[0] == '\r' && line[1] == '\n');
	}
}

static void check_endpoint(const struct box_endpoint *endpoint)
{
	struct box_endpoint again;

	g_assert_true(endpoint->port > 0 && endpoint->port <= G_MAXUINT16);
	g_assert_true(box_endpoint_set(&again, endpoint->host, strlen(endpoint->host), endpoint->port));
	g_assert_cmpstr(again.host, ==, endpoint->host);
}

static void parse(llhttp_type_t type, struct pieces *input, GString *account)
{
	g_auto(Message) message;
	enum progress progress = NEEDS_MORE;
	size_t used = 0;

	message_init(&message, type);
	while (progress == NEEDS_MORE && next_piece(input))
		progress = message_read_head(&message, input->bytes, input->length, &used);
	g_assert_true(progress != MALFORMED || message.fault);
	if (progress != COMPLETE)
		return;
	g_assert_cmpuint(used, <=, input->length);
	g_autofree char *lines = message_header_lines(&message, NULL);

	check_lines(lines);
	g_assert_null(strpbrk(message.target->str, "\r\n"));
	note(account, message.target->str, lines, strlen(lines));
	if (type == HTTP_REQUEST && !message_locate(&message, NULL))
		return;
	if (type == HTTP_REQUEST) {
		check_endpoint(&message.endpoint);
		g_assert_true(message.path[0] == '/' && !strpbrk(message.path, " \t"));
	}
	progress = message_read_body(&message, input->bytes + used, input->length - used, &used);
	while (progress == NEEDS_MORE && next_piece(input))
		progress = message_read_body(&message, input->bytes, input->length, &used);
	note(account, progress == COMPLETE ? "complete" : "cut", message.body->str,
	     progress == MALFORMED ? 0 : message.body->len);
}

static void parse_request(struct pieces *input, GString *account)
{
	parse(HTTP_REQUEST, input, account);
}

static void parse_response(struct pieces *input, GString *account)
{
	parse(HTTP_RESPONSE, input, account);
}

static void check_socks(const uint8_t *data, size_t size)
{
	struct box_endpoint endpoint;
	size_t used;
	bool open;

	if (socks_read_greeting(data, size, &used, &open) == COMPLETE) {
		g_assert_cmpuint(used, <=, size);
		g_assert_cmpint(socks_read_greeting(data, used - 1, &used, &open), ==, NEEDS_MORE);
	}
	if (socks_read_request(data, size, &used, &endpoint) == COMPLETE) {
		check_endpoint(&endpoint);
		g_assert_cmpuint(used, <=, size);
		g_assert_cmpint(socks_read_request(data, used - 1, &used, &endpoint), ==, NEEDS_MORE);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_any_split(parse_request, data, size);
	check_any_split(parse_response, data, size);
	check_socks(data, size);
	return 0;
}
