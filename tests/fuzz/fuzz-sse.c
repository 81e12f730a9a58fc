/* A remote MCP server's stream of events. */
#include "box-mcp/remote/sse.h"
#include "tests/fuzz/fuzz.h"

enum {
	LIMIT = 200
};

static void take_message(void *account, GString *data)
{
	g_assert_cmpuint(data->len, >, 1);
	g_assert_cmpuint(data->len, <=, LIMIT);
	g_assert_null(memchr(data->str, '\r', data->len));
	note(account, "message", data->str, data->len);
}

/* The second connection starts from what the first has left. */
static void parse(struct pieces *input, GString *account)
{
	static const char next[] = "data:again\n\n";
	struct sse sse = { .message = take_message, .user = account, .limit = LIMIT };
	g_autoptr(GString) second = g_string_new(NULL), expected = g_string_new(NULL);
	bool within = true;

	while (within && next_piece(input))
		within = sse_add(&sse, input->bytes, input->length);
	sse_end(&sse);
	note(account, within ? "within" : "over", &sse.retry_ms, sizeof(sse.retry_ms));
	if (sse.last_id) {
		g_assert_null(strpbrk(sse.last_id, "\r\n")); /* it goes into a header */
		note(account, "id", sse.last_id, strlen(sse.last_id));
	}
	sse.user = second;
	g_assert_true(sse_add(&sse, next, strlen(next)));
	note(expected, "message", "again\n", strlen("again\n"));
	g_assert_true(g_string_equal(second, expected));
	sse_end(&sse);
	g_free(sse.last_id);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_any_split(parse, data, size);
	return 0;
}
