/* A glob pattern on the first line, and a path on the second. */
#include "common/base/glob.h"
#include "tests/fuzz/fuzz.h"

#define START "/workspace/start/"

static bool is_walked(const char *path)
{
	g_autofree char *canonical = g_canonicalize_filename(path, "/");

	return g_str_equal(canonical, path) && strlen(path) > strlen(START);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_auto(GStrv) lines = input_lines(data, size, 2);
	g_autoptr(GError) error = NULL;
	g_autoptr(Glob) glob = box_glob_parse((const char *[]){ lines[0], NULL }, &error);
	g_autofree char *full = g_strconcat(START, lines[1], NULL);
	struct search_path path = { full, full + strlen(START) };

	g_assert_true(!glob != !error);
	if (!glob || !is_walked(full) || !(box_glob_matches(glob, path, false) || box_glob_matches(glob, path, true)))
		return 0;
	/* The walk must not leave out a directory that leads to a match. */
	for (char *slash; (slash = strrchr(path.below_start, '/'));) {
		*slash = '\0';
		g_assert_true(box_glob_reaches_into(glob, path));
	}
	return 0;
}
