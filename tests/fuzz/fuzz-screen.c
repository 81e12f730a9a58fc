/* A command's output, on its way to a model. */
#include "common/base/screen.h"
#include "tests/fuzz/fuzz.h"

static GString *show(struct pieces *input, bool flushing)
{
	g_autoptr(BoxScreen) screen = box_screen_new();
	GString *text = g_string_new(NULL);

	while (next_piece(input)) {
		box_screen_feed(screen, input->bytes, input->length, text);
		if (flushing)
			box_screen_flush(screen, text);
	}
	box_screen_finish(screen, text);
	return text;
}

static bool has_controls(const void *bytes, size_t length)
{
	for (const char *control = "\033\r\b\a\016\017"; *control; control++)
		if (memchr(bytes, *control, length))
			return true;
	return false;
}

static void parse(struct pieces *input, GString *account)
{
	g_autoptr(GString) text = show(input, false);

	g_assert_false(has_controls(text->str, text->len));
	note(account, "text", text->str, text->len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_auto(Pieces) input = { data, size, true, NULL, 0 };
	g_autoptr(GString) flushed = show(&input, true);

	g_assert_false(has_controls(flushed->str, flushed->len));
	if (size && !has_controls(data, size))
		g_assert_cmpmem(flushed->str, flushed->len, data, size);
	check_any_split(parse, data, size);
	return 0;
}
