#include "common/base/json.h"
#include "common/options/flags.h"
#include "common/settings/config.h"
#include "common/settings/setting.h"

static void test_values_from_json(void)
{
	/* key, what is given, what it becomes (NULL: refused) */
	static const char *const cases[][3] = {
		{ "enabled", "false", "false" },
		{ "enabled", "\" On \"", "true" },
		{ "enabled", "0", "false" },
		{ "enabled", "2", NULL },
		{ "enabled", "null", NULL },
		{ "limits.max_sessions", "5000", "5000" },
		{ "limits.max_sessions", "\"8\"", "8" },
		{ "limits.max_sessions", "8.0", "8" },
		{ "limits.max_sessions", "8.5", NULL },
		{ "limits.max_sessions", "5001", NULL },
		{ "limits.max_sessions", "true", NULL },
		{ "limits.max_sessions", "\"nan\"", NULL },
		{ "limits.max_sessions", "\"0x10\"", NULL },
		{ "limits.max_sessions", "null", "null" },
		{ "admission.cpus", "\"0.5\"", "0.5" },
		{ "local.profile", "\"Default\"", "\"default\"" },
		{ "local.image", "[]", NULL },
		{ "local.host_root", "\"./a//b/../c/\"", "\"/base/a/c\"" },
		{ "local.host_root", "\"//a\"", "\"/a\"" },
		{ "local.allowed_mount_roots", "\"/a, b,,\"", "[\"/a\",\"/base/b\"]" },
		{ "local.allowed_mount_roots", "[\"/a,b\"]", "[\"/a,b\"]" },
		{ "local.allowed_mount_roots", "null", "[]" },
		{ "local.allowed_mount_roots", "[[]]", NULL },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = NULL;
		json_auto_t *given = json_loads(cases[i][1], JSON_DECODE_ANY, NULL);
		json_auto_t *checked = box_setting_check(box_setting_find(cases[i][0]), given, "/base", &error);
		g_autofree char *text = checked ? box_json_dump(checked) : NULL;

		g_assert_cmpstr(text, ==, cases[i][2]);
		g_assert_true((error == NULL) == (text != NULL));
	}
}

static void test_data_paths_follow_the_host_root(void)
{
	g_assert_true(box_config_set("local.host_root", "/one", "test", NULL));
	g_assert_cmpstr(box_config_string("local.skills_root"), ==, "/one/skills");
	g_assert_true(box_config_set("local.host_root", "/two", "test", NULL));
	g_assert_cmpstr(box_config_string("local.skills_root"), ==, "/two/skills");
}

static void test_run_flags(void)
{
	char *variables[] = { "A=1", "COPIED", "ABSENT", "A=x=y", "EMPTY=", NULL };
	const char *expected[] = { "A=x=y", "COPIED=mine", "EMPTY=", NULL };
	g_autofree char *workdir = NULL;
	g_auto(GStrv) env = NULL;
	double timeout;

	g_setenv("COPIED", "mine", TRUE);
	g_unsetenv("ABSENT");
	const struct box_flags good = { .timeout = "1.5", .workdir = "a/../b", .env = variables };

	g_assert_true(box_run_flags(&good, &timeout, &workdir, &env, NULL));
	g_assert_cmpfloat(timeout, ==, 1.5);
	g_assert_cmpstr(workdir, ==, "/workspace/b");
	g_assert_cmpstrv(env, expected);

	const struct box_flags bad[] = {
		{ .timeout = "-1" },
		{ .timeout = "inf" },
		{ .timeout = "5s" },
		{ .workdir = "" },
		{ .env = (char *[]){ "=x", NULL } },
		{ .env = (char *[]){ "A B=x", NULL } },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		g_assert_false(box_run_flags(&bad[i], &timeout, &workdir, &env, NULL));
}

int main(int argc, char **argv)
{
	json_set_alloc_funcs(g_malloc, g_free);
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/setting/values-from-json", test_values_from_json);
	g_test_add_func("/setting/data-paths", test_data_paths_follow_the_host_root);
	g_test_add_func("/setting/run-flags", test_run_flags);
	return g_test_run();
}
