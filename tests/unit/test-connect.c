#include "box-exec/backends/e2b/connect.h"
#include "common/base/json.h"

static bool collect(void *user, const json_t *message, GError **error)
{
	json_array_append(user, (json_t *)message);
	return !json_object_get(message, "stop") || box_fail(error, BOX_FAILED, NULL, "stopped");
}

static GString *append(GString *bytes, char flags, const char *text)
{
	guint32 size = GUINT32_TO_BE(strlen(text));

	g_string_append_c(bytes, flags);
	g_string_append_len(bytes, (const char *)&size, sizeof(size));
	return g_string_append(bytes, text);
}

static void test_any_split_gives_the_same_messages(void)
{
	json_auto_t *expected = json_pack("[{si} {ss}]", "a", 1, "b", "\xe5\xbc\xa0");
	g_autoptr(GString) bytes = connect_wrap(json_array_get(expected, 0));

	append(append(bytes, 0, "{\"b\":\"\xe5\xbc\xa0\"}"), 2, "{}");
	for (size_t piece = 1; piece <= bytes->len; piece++) {
		json_auto_t *seen = json_array();
		g_auto(ConnectStream) stream = { .take = collect, .user = seen };

		for (size_t at = 0; at < bytes->len; at += piece) {
			g_assert_false(stream.ended);
			g_assert_true(connect_feed(&stream, bytes->str + at, MIN(piece, bytes->len - at), NULL));
		}
		g_assert_true(stream.ended);
		g_assert_true(json_equal(seen, expected));
	}
}

static void assert_refused(GString *given, const char *cause)
{
	g_autoptr(GString) bytes = given;
	json_auto_t *seen = json_array();
	g_auto(ConnectStream) stream = { .take = collect, .user = seen };
	g_autoptr(GError) error = NULL;

	g_assert_false(connect_feed(&stream, bytes->str, bytes->len, &error));
	g_assert_nonnull(strstr(error->message, cause));
}

static void test_failures_name_their_cause(void)
{
	assert_refused(append(g_string_new(NULL), 2, "{\"error\":{\"code\":\"x\",\"message\":\"no cwd\"}}"), "no cwd");
	assert_refused(append(g_string_new(NULL), 2, "{\"error\":{\"code\":\"not_found\"}}"), "not_found");
	assert_refused(append(g_string_new(NULL), 2, "{\"error\":7}"), "unnamed");
	assert_refused(append(g_string_new(NULL), 1, "{}"), "flags");
	assert_refused(append(g_string_new(NULL), 0, "[]"), "JSON object");
	assert_refused(append(g_string_new(NULL), 0, ""), "JSON object");
	assert_refused(append(g_string_new(NULL), 0, "{\"stop\":1}"), "stopped");
	assert_refused(append(append(g_string_new(NULL), 2, "{}"), 0, "{}"), "follow its end");
	assert_refused(g_string_new_len("\0\xff\xff\xff\xff", 5), "too long");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/connect/any-split-gives-the-same-messages", test_any_split_gives_the_same_messages);
	g_test_add_func("/connect/failures-name-their-cause", test_failures_name_their_cause);
	return g_test_run();
}
