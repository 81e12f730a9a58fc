/* The name of an image, and a path within one. */
#include "box-image/tree/path.h"
#include "common/images/reference.h"
#include "tests/fuzz/fuzz.h"

static void check_reference(const char *text)
{
	g_auto(BoxReference) reference = { 0 }, again = { 0 };

	if (!box_reference_parse(text, &reference, NULL))
		return;
	/* The parts go into a URL as they are. */
	g_assert_cmpuint(strspn(reference.name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-/:@[]"), ==,
			 strlen(reference.name));
	g_assert_null(strstr(reference.repository, ".."));
	g_assert_true(!reference.tag != !reference.digest);
	g_assert_true(box_reference_parse(reference.name, &again, NULL));
	g_assert_cmpstr(again.name, ==, reference.name);
	g_assert_cmpstr(again.registry, ==, reference.registry);
}

/* Everything called "link" is a symlink to the text itself. */
static char *read_link(void *text, const char *path)
{
	return g_str_equal(path_name(path), "link") ? g_strdup(text) : NULL;
}

static void check_path(char *path)
{
	g_auto(GStrv) parts = g_strsplit(path ?: "", "/", -1);

	for (char **part = parts; *part; part++)
		g_assert_false(g_strv_contains((const char *[]){ "", ".", "..", NULL }, *part));
	g_free(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);

	check_reference(text);
	check_path(path_clean(text));
	check_path(path_resolve("a/link/b", read_link, text));
	return 0;
}
