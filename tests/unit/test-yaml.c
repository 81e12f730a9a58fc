#include "common/base/json.h"
#include "common/base/yaml.h"

static void assert_reads_as(const char *text, const char *expected)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(BoxYaml) root = box_yaml_parse("f", text, strlen(text), &error);

	g_assert_no_error(error);
	json_auto_t *json = box_yaml_to_json(root);
	g_autofree char *dumped = box_json_dump(json);

	g_assert_cmpstr(g_strdelimit(dumped, "\"", '\''), ==, expected);
}

static void assert_refused(const char *text, const char *start)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(BoxYaml) root = box_yaml_parse("f", text, strlen(text), &error);

	g_assert_null(root);
	g_autofree char *head = g_strndup(error->message, strlen(start));

	g_assert_cmpstr(head, ==, start);
}

static void test_values(void)
{
	assert_reads_as("", "null");
	assert_reads_as("---\na: 1\n---\n", "{'a':'1'}");
	assert_reads_as("a:\nb: ~\nc: 'null'\nd: !!str null\n", "{'a':null,'b':null,'c':'null','d':'null'}");
	assert_reads_as("\xef\xbb\xbf"
			"a: |\r\n  x\r\n  y\r\n",
			"{'a':'x\\ny\\n'}");
	assert_reads_as("? [k]\n: v\na: [1, {b: 2}]", "{'a':['1',{'b':'2'}]}");
}

static void test_aliases_and_merges(void)
{
	assert_reads_as("a: &x [1]\nb: *x", "{'a':['1'],'b':['1']}");
	assert_reads_as("{a: 1, <<: [{a: 2, b: 2}, {b: 3, c: 3}]}", "{'a':'1','b':'2','c':'3'}");
	assert_reads_as("{'<<': {a: 1}}", "{'<<':{'a':'1'}}");
	assert_refused("a: &x [*x]", "f:1: an alias");
}

static void test_errors_name_the_line(void)
{
	assert_refused("a: 1\nb:\n\tc: 2\n", "f:3: not valid YAML");
	assert_refused("a: 1\nb: caf\xe9 x\n", "f:2: not valid YAML");
	assert_refused("a: 1\nb: \"\\0\"\n", "f:2: a value holds a NUL");
	assert_refused("a: 1\n---\nb: 2\n", "f:3: a second YAML document");
}

static void test_limits(void)
{
	g_autofree char *deep = g_strnfill(500000, '['), *large = g_strnfill(BOX_YAML_MAX_BYTES + 1, 'a');
	g_autoptr(GString) doubling = g_string_new("[&a0 x"), chain = g_string_new("[&a0 x");
	g_autoptr(GString) long_text = g_string_new(NULL);

	g_string_printf(long_text, "[&a %.500000s", large);
	for (int i = 1; i < 100; i++) {
		g_string_append_printf(doubling, ", &a%d [*a%d, *a%d]", i, i - 1, i - 1);
		g_string_append_printf(chain, ", &a%d [*a%d]", i, i - 1);
		g_string_append(long_text, ", *a");
	}
	assert_refused(deep, "f:1: nested more than 64");
	assert_refused(large, "f:1: more than 1 MiB");
	assert_refused(g_string_append(doubling, "]")->str, "f:1: more than 100000 values");
	assert_refused(g_string_append(long_text, "]")->str, "f:1: more than 100000 values");
	assert_refused(g_string_append(chain, "]")->str, "f:1: nested more than 64");
}

static void test_any_text_gives_a_tree_or_an_error(void)
{
	static const char *const pieces[] = { "a",  ": ",  "\n",  "  ",   "- ", "[", "]",    "{",     "}",
					      ", ", "&x ", "*x ", "<<: ", "? ", "'", "\xff", "---\n", "|" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int trees = 0;

	for (int round = 0; round < 20000; round++) {
		g_autoptr(GString) text = g_string_new(NULL);
		g_autoptr(GError) error = NULL;

		for (int i = g_rand_int_range(random, 1, 12); i > 0; i--)
			g_string_append(text, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
		g_autoptr(BoxYaml) root = box_yaml_parse("f", text->str, text->len, &error);
		json_auto_t *json = root ? box_yaml_to_json(root) : NULL;

		g_assert_true((json == NULL) != (error == NULL));
		trees += json != NULL;
	}
	g_assert_cmpint(trees, >, 1000);
}

int main(int argc, char **argv)
{
	json_set_alloc_funcs(g_malloc, g_free);
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/yaml/values", test_values);
	g_test_add_func("/yaml/aliases-and-merges", test_aliases_and_merges);
	g_test_add_func("/yaml/errors-name-the-line", test_errors_name_the_line);
	g_test_add_func("/yaml/limits", test_limits);
	g_test_add_func("/yaml/any-text", test_any_text_gives_a_tree_or_an_error);
	return g_test_run();
}
