#include "box-exec/backends/e2b/lifetime.h"

static void test_causes(void)
{
	const struct {
		struct lifetime lifetime;
		const char *pattern;
	} cases[] = {
		{ { 600, 10, false }, "E2B has ended it" },       { { 3598, 14, false }, "*after 60 min*1 hour*" },
		{ { 3650, 50, false }, "*after 61 min*1 hour*" }, { { 7200, 10, false }, "E2B has ended it" },
		{ { 7200, 10, true }, "*after 120 min*" },        { { 86405, 5, false }, "*after 1440 min*24*" },
		{ { 3600, 900, false }, "*could not renew*" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = NULL;

		lifetime_explain_end(&cases[i].lifetime, &error);
		g_assert_true(box_error_is(error, BOX_SESSION_LOST));
		if (!g_pattern_match_simple(cases[i].pattern, error->message))
			g_test_fail_printf("case %zu: %s", i, error->message);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/lifetime/causes", test_causes);
	return g_test_run();
}
