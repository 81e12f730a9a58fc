#include "common/base/screen.h"

static const struct {
	const char *written, *shown;
} cases[] = {
	{ "plain\n\n\ttext \f\x01\n", "plain\n\n\ttext \f\x01\n" },
	{ "a\r\nb\r\r\nc\r", "a\nb\nc" },
	{ "\033[1;38;5;196mred\033(B\033[m\017 \033[?25l\033[>4;2m\033[2 q\033=\aplain", "red plain" },
	{ "\033]0;title\aa \033]8;;http://x/é\033\\link\033]8;;\033\\", "a link" },
	{ "\033]never ended\nnext\033[1\nlast\033", "\nnext\nlast" },
	{ "é\xff\xe4\xb8 \x80😀\xe4", "é\xff\xe4\xb8 \x80😀\xe4" },
	{ "downloading 9%\rdone\nresult", "done\nresult" },
	{ "中文é\b\b字", "中字é" },
	{ "N\bNA\bA _\bx", "NA x" },
	{ "a\033[3Cb\033[2Gc", "ac  b" },
	{ "abcdef\033[3D\033[K!", "abc!" },
	{ "kept\n\033[H\033[2J\033[3Jnext\033[5;1Hlast", "kept\nnext\nlast" },
	{ "n: \0337one\0338two\033[?u\n", "n: two\n" },
	{ "\033[9Aa\033[9B\033[99999999999Db", "b" },
	/* As pip, npm, cargo, tqdm, docker and Node's log-update draw. */
	{ "Building ... \033[?25l-\b \b\\\b \bdone\n\033[?25h", "Building ... done\n" },
	{ "\033[?25l ━ 1/2\r\033[2K ━━ 2/2\n\033[?25h", " ━━ 2/2\n" },
	{ "\033[1G\033[0K⠙\033[1G\033[0K⠹\033[1G\033[0K\nadded 1\n\033[1G\033[0K⠹\033[1G\033[0K", "\nadded 1\n" },
	{ "  Building [=> ] 1/2\r\033[K Compiling b\n  Building [==>] 2/2\r\033[K Finished\n",
	  " Compiling b\n Finished\n" },
	{ "\router 0\n\rinner 0\033[A\n\rinner 1\033[A\router 1\n", "outer 1\ninner 1" },
	{ "a: Waiting\nb: Waiting\n\033[2A\033[2K\ra: Done\r\033[2B\033[1A\033[2K\rb: Done\r\033[1Bok\n",
	  "a: Done\nb: Done\nok\n" },
	{ "1\n2\n3\n\033[2K\033[1A\033[2K\033[1A\033[2K\033[1A\033[2K\033[Gend\n", "end\n" },
	{ "1\n2\n3\n\033[2F\033[Jend", "1\nend" },
};

static void assert_shown(const char *written, size_t split, const char *shown)
{
	g_autoptr(BoxScreen) screen = box_screen_new();
	g_autoptr(GString) text = g_string_new(NULL);

	box_screen_feed(screen, written, split, text);
	box_screen_feed(screen, written + split, strlen(written) - split, text);
	box_screen_finish(screen, text);
	g_assert_cmpstr(text->str, ==, shown);
}

static void test_any_split(void)
{
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		for (size_t split = 0; split <= strlen(cases[i].written); split++)
			assert_shown(cases[i].written, split, cases[i].shown);
}

static void test_long_lines(void)
{
	for (size_t length = BOX_SCREEN_COLUMNS + 1; length < 5 * (size_t)BOX_SCREEN_COLUMNS; length += 1365) {
		g_autofree char *line = g_strnfill(length, 'x');
		g_autofree char *written = g_strconcat("a\n", line, "é\r\n", line, "\r\033[Kb\rc", NULL);
		g_autofree char *shown = g_strconcat("a\n", line, "é\n", line, "\nc", NULL);

		assert_shown(written, length, shown);
	}
}

static void test_many_lines(void)
{
	g_autoptr(GString) written = g_string_new(NULL);
	g_autoptr(GString) shown = g_string_new(NULL);

	for (int i = 0; i < 5 * BOX_SCREEN_ROWS; i++) {
		g_string_append_printf(written, "working\non it\n\033[2A\033[J%d\n", i);
		g_string_append_printf(shown, "%d\n", i);
	}
	assert_shown(written->str, 0, shown->str);
}

static void test_flush(void)
{
	static const char *const steps[][2] = {
		{ ">>> ", ">>> " },       { "", "" },           { "1\r", "1" },       { "\n5%\033[3", "\n5%" },
		{ "2m\r6%\r7%", "\n7%" }, { " \xe4\xb8", " " }, { "\xad\n", "中\n" }, { "\033[Anew", "new" },
	};
	g_autoptr(BoxScreen) screen = box_screen_new();

	for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
		g_autoptr(GString) text = g_string_new(NULL);

		box_screen_feed(screen, steps[i][0], strlen(steps[i][0]), text);
		box_screen_flush(screen, text);
		g_assert_cmpstr(text->str, ==, steps[i][1]);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/screen/any-split", test_any_split);
	g_test_add_func("/screen/long-lines", test_long_lines);
	g_test_add_func("/screen/many-lines", test_many_lines);
	g_test_add_func("/screen/flush", test_flush);
	return g_test_run();
}
