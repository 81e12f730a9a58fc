#include "box-langbot/rpc/framing.h"

#include <string.h>

#define START(size) "{\"type\":\"chunk_start\",\"total_size\":" #size "}\n"
#define DATA(text, offset) "{\"type\":\"chunk_data\",\"data\":\"" text "\",\"offset\":" #offset "}\n"
#define END "{\"type\":\"chunk_end\"}\n"

static void collect(void *messages, const char *bytes, size_t length)
{
	g_ptr_array_add(messages, g_strndup(bytes, length));
}

static char *random_message(size_t size)
{
	static const char *const pieces[] = { "a", "\\\"", "\\\\", "é", "中", "😀", "}", "\\n" };
	GString *text = g_string_new("{\"text\":\"");

	while (text->len < size)
		g_string_append(text, pieces[g_random_int_range(0, G_N_ELEMENTS(pieces))]);
	return g_string_free(g_string_append(text, "\"}"), FALSE);
}

static void test_round_trip(void)
{
	for (int round = 0; round < 100; round++) {
		g_autoptr(GPtrArray) messages = g_ptr_array_new_with_free_func(g_free);
		g_autofree char *text = random_message(round < 20 ? 16370 + round : g_random_int_range(0, 100000));
		g_autoptr(GString) lines = g_string_new(NULL);
		struct framing framing = { .message = collect, .user = messages };

		framing_append_stdio(lines, text, strlen(text));
		framing_append_stdio(lines, "{}", 2);
		for (size_t at = 0; at < lines->len;) {
			size_t size = g_random_int_range(1, round % 2 ? 10 : 50000);

			size = MIN(size, lines->len - at);
			g_assert_true(framing_feed_stdio(&framing, lines->str + at, size, NULL));
			at += size;
		}
		g_assert_cmpuint(messages->len, ==, 2);
		g_assert_cmpstr(messages->pdata[0], ==, text);
		g_assert_cmpstr(messages->pdata[1], ==, "{}");
		framing_clear(&framing);
	}
}

static void assert_refused(const char *lines, const char *cause)
{
	g_autoptr(GPtrArray) messages = g_ptr_array_new_with_free_func(g_free);
	struct framing framing = { .message = collect, .user = messages };
	g_autoptr(GError) error = NULL;

	g_assert_false(framing_feed_stdio(&framing, lines, strlen(lines), &error));
	g_assert_nonnull(strstr(error->message, cause));
	g_assert_cmpuint(messages->len, ==, 0);
	framing_clear(&framing);
}

static void test_bad_chunks(void)
{
	g_autofree char *blanks = g_strnfill(4097, '\n');
	g_autofree char *endless = g_strconcat(START(2), blanks, NULL);
	g_autofree char *long_line = g_strnfill(MAX_MESSAGE + 1, 'x');

	assert_refused(START(4) DATA("ab", 0) DATA("cd", 1), "wrong offset");
	assert_refused(START(4) DATA("ab", null), "wrong offset");
	assert_refused(START(1) DATA("é", 0), "longer than");
	assert_refused(START(4) DATA("ab", 0) END, "after 2 of its 4");
	assert_refused(START(-1), "total_size");
	assert_refused(START("4"), "total_size");
	assert_refused(START(16777217), "larger than");
	assert_refused(endless, "4096 lines");
	assert_refused(long_line, "larger than");
}

/* Every cut is tried near the end, where it falls in an escape, after the string, and after the message. */
static void test_split_messages(void)
{
	for (size_t size = 65520; size < 65540; size++) {
		g_autoptr(GPtrArray) messages = g_ptr_array_new_with_free_func(g_free);
		g_autofree char *filling = g_strnfill(size, '}');
		g_autofree char *text = g_strconcat("{\"a\":\"", filling, "\\\"\\\\\"}", NULL);
		struct framing framing = { .message = collect, .user = messages };

		g_assert_true(framing_feed_split(&framing, "{\"broken", 8, NULL));
		for (size_t at = 0; at < strlen(text); at += 65536)
			g_assert_true(framing_feed_split(&framing, text + at, MIN(65536, strlen(text) - at), NULL));
		g_assert_cmpuint(messages->len, ==, 2);
		g_assert_cmpstr(messages->pdata[1], ==, text);
		framing_clear(&framing);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	json_set_alloc_funcs(g_malloc, g_free);
	g_random_set_seed(1);
	g_test_add_func("/framing/round-trip", test_round_trip);
	g_test_add_func("/framing/bad-chunks", test_bad_chunks);
	g_test_add_func("/framing/split-messages", test_split_messages);
	return g_test_run();
}
