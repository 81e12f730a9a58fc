#include "common/base/glob.h"

/* `path` is below /workspace/start. */
static bool ask(const char *pattern, const char *path, bool about_contents)
{
	g_autoptr(Glob) glob = box_glob_parse((const char *[]){ pattern, NULL }, NULL);
	g_autofree char *full = g_strconcat("/workspace/start/", path, NULL);
	struct search_path place = { full, full + strlen("/workspace/start/") };

	g_assert_nonnull(glob);
	return about_contents ? box_glob_reaches_into(glob, place) : box_glob_matches(glob, place, false);
}

/* Each case is a pattern, a path to accept and a path to reject. */
static void check(const char *const (*cases)[3], size_t count, bool about_contents)
{
	for (size_t i = 0; i < count; i++) {
		g_test_message("%s", cases[i][0]);
		g_assert_true(ask(cases[i][0], cases[i][1], about_contents));
		g_assert_false(ask(cases[i][0], cases[i][2], about_contents));
	}
}

static void test_matching(void)
{
	static const char *const cases[][3] = {
		{ "*.py", "a/b/.c.py", "a.py/b" },
		{ "src/*.c", "x/src/a.c", "src/x/a.c" },
		{ "src/**/*.c", "src/a/b/c.c", "xsrc/a.c" },
		{ "src/**/*.c", "src/c.c", "c.c" },
		{ "src/**", "src/a/b", "src" },
		{ "./*.c", "a.c", "x/a.c" },
		{ "/x//./*.c", "x/a.c", "y/x/a.c" },
		{ "/workspace/start/*.c", "a.c", "start/a.c" },
		{ "?.c", "汉.c", "ab.c" },
		{ "??.c", "\xba\xba.c", "汉.c" },
		{ "[]a-cé]", "é", "d" },
		{ "[!a-c]", "d", "b" },
		{ "[[:digit:]-]", "-", "a" },
		{ "\\[id\\].{ts,tsx}", "[id].tsx", "i.ts" },
		{ "{a/b,c{d,}}.e", "c.e", "b.e" },
		{ "{[,}],x}", "}", "[" },
		{ "a}", "a}", "a" },
		{ "[id]/[user-id].{ts", "[id]/[user-id].{ts", "[id]/u.ts" },
		{ "{{name}}/*.{c,h}", "{{name}}/a.h", "{name}/a.h" },
	};

	check(cases, G_N_ELEMENTS(cases), false);
}

static void test_pruning(void)
{
	static const char *const cases[][3] = {
		{ "./a/*/c", "a/b", "a/b/c" },
		{ "./a/**/c", "a/x/y", "b" },
		{ "/workspace/*/a/b", "a", "b" },
	};

	check(cases, G_N_ELEMENTS(cases), true);
}

static char *repeat(const char *piece, int times, const char *end)
{
	GString *text = g_string_new(NULL);

	while (times-- > 0)
		g_string_append(text, piece);
	return g_string_free(g_string_append(text, end), FALSE);
}

static void refuse(const char *pattern, enum box_error code)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Glob) glob = box_glob_parse((const char *[]){ pattern, NULL }, &error);

	g_assert_false(glob && box_glob_check_sound(glob, &error));
	g_assert_true(box_error_is(error, code));
}

static void test_refusals(void)
{
	static const char *const bad[] = {
		"", "[a", "[]", "[z-a]", "[a/b]", "[[:no:]]", "{a,b", "a\\", "../a", "\xff"
	};
	g_autofree char *long_one = repeat("a", GLOB_MAX_CHARACTERS, "a"), *wide_one = repeat("{a,b}", 200, "");

	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		refuse(bad[i], BOX_BAD_PATTERN);
	refuse(long_one, BOX_TOO_LARGE);
	refuse(wide_one, BOX_TOO_LARGE);
}

/* Matching that backtracked into every star would never finish these. */
static void test_many_stars(void)
{
	g_autofree char *stars = repeat("a*", 100, "b"), *name = repeat("a", 250, "");
	g_autofree char *depths = repeat("**/a/", 100, "b/a"), *path = repeat("a/", 250, "a");

	g_assert_false(ask(stars, name, false));
	g_assert_false(ask(depths, path, false));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/glob/matching", test_matching);
	g_test_add_func("/glob/pruning", test_pruning);
	g_test_add_func("/glob/refusals", test_refusals);
	g_test_add_func("/glob/many-stars", test_many_stars);
	return g_test_run();
}
