/* LangBot's chunked lines and split WebSocket messages. */
#include "box-langbot/rpc/framing.h"
#include "tests/fuzz/fuzz.h"

enum {
	CHUNK = 16384,
	SPLIT_PIECE = 65536,
};

static void on_message(void *account, const char *bytes, size_t length)
{
	note(account, "message", bytes, length);
}

static void parse(struct pieces *input, GString *account)
{
	struct framing framing = { .message = on_message, .user = account };
	g_autoptr(GError) error = NULL;

	while (next_piece(input) && framing_feed_stdio(&framing, input->bytes, input->length, &error))
		g_assert_no_error(error);
	if (error)
		note(account, error->message, "", 0);
	framing_clear(&framing);
}

/* The input, across the edge of a piece. */
static GString *across(size_t edge, const uint8_t *data, size_t size)
{
	GString *text = g_string_set_size(g_string_new(NULL), edge - MIN(size / 2, edge));

	memset(text->str, ' ', text->len);
	return g_string_append_len(text, (const char *)data, (gssize)size);
}

static void check_round_trip(const uint8_t *data, size_t size)
{
	g_autoptr(GString) text = across(CHUNK, data, size), lines = g_string_new(NULL);
	g_autoptr(GString) expected = g_string_new(NULL), account = g_string_new(NULL);

	if (text->len <= CHUNK || !g_utf8_validate_len(text->str, text->len, NULL))
		return;
	framing_append_stdio(lines, text->str, text->len);
	parse(&(struct pieces){ .data = (const uint8_t *)lines->str, .left = lines->len }, account);
	on_message(expected, text->str, text->len);
	g_assert_true(g_string_equal(account, expected));
}

static void join(void *joined, const char *bytes, size_t length)
{
	g_string_append_len(joined, bytes, (gssize)length);
}

static void check_split(const uint8_t *data, size_t size)
{
	g_autoptr(GString) text = across(SPLIT_PIECE, data, size), joined = g_string_new(NULL);
	struct framing framing = { .message = join, .user = joined };

	g_assert_true(framing_feed_split(&framing, text->str, SPLIT_PIECE, NULL));
	g_assert_true(framing_feed_split(&framing, text->str + SPLIT_PIECE, text->len - SPLIT_PIECE, NULL));
	g_assert_true(g_string_equal(joined, text));
	framing_clear(&framing);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_auto_t *value = json_loadb((const char *)data, size, 0, NULL);
	struct box_json_scanner scanner = { 0 };

	check_any_split(parse, data, size);
	box_json_scan(&scanner, (const char *)data, size);
	g_assert_true(!value || box_json_is_closed(&scanner));
	/* These take a hundred times as long as the rest. */
	if (size % 64 == 7) {
		check_round_trip(data, size);
		check_split(data, size);
	}
	return 0;
}
