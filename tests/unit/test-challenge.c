#include "box-image/pull/challenge.h"

static void test_parameters(void)
{
	static const struct {
		const char *header, *name, *value;
	} cases[] = {
		{ "Bearer realm=\"https://a/token\",service=\"r\"", "realm", "https://a/token" },
		{ "Bearer realm=\"a\",scope=\"repository:b:pull,push\"", "scope", "repository:b:pull,push" },
		{ "BEARER  Realm = https://a/t?x=1 , service=r", "realm", "https://a/t?x=1" },
		{ "Basic realm=\"Bearer realm=a\", Bearer realm=b", "realm", "b" },
		{ "Negotiate YWJj==, Bearer realm=\"a\\\"b\\\\\"", "realm", "a\"b\\" },
		{ "Bearer service=a, Basic realm=b", "realm", NULL },
		{ "Bearer realm=\"cut\\", "realm", "cut\\" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GHashTable) parameters = challenge_find(cases[i].header, "Bearer");

		g_assert_cmpstr(g_hash_table_lookup(parameters, cases[i].name), ==, cases[i].value);
	}
}

static void test_other_schemes(void)
{
	g_assert_null(challenge_find("", "Bearer"));
	g_assert_null(challenge_find("Basic realm=\"a, Bearer\", bearer=1", "Bearer"));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/challenge/parameters", test_parameters);
	g_test_add_func("/challenge/other-schemes", test_other_schemes);
	return g_test_run();
}
