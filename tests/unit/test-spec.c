#include "common/spec/mount.h"
#include "common/spec/spec.h"

static void assert_conflict(const struct box_spec *running, const struct box_spec *wanted, const char *words)
{
	g_autoptr(GError) error = NULL;

	g_assert_false(box_spec_check_agreement(running, wanted, &error));
	g_assert_true(box_error_is(error, BOX_SESSION_CONFLICT));
	g_assert_nonnull(strstr(error->message, words));
}

static void test_json_round_trip(void)
{
	g_autoptr(BoxSpec) spec = box_spec_new("ws-1");

	spec->session = g_strdup("张三");
	spec->workspace = g_strdup("/w");
	spec->persistent = true;
	spec->disk_mb = 64;
	box_spec_set_network(spec, BOX_NETWORK_LIST, (char *[]){ "example.org", NULL });
	box_spec_mark_given(spec, "network");
	g_ptr_array_add(spec->mounts, box_mount_new("/a", "/b", true));
	json_auto_t *json = box_spec_to_json(spec, BOX_SPEC_NAMED);
	g_autoptr(BoxSpec) copy = box_spec_from_json(json);
	json_auto_t *again = box_spec_to_json(copy, BOX_SPEC_NAMED);

	g_assert_cmpuint(json_object_size(json), ==, 30);
	g_assert_true(json_equal(json, again));
	g_assert_cmpint(copy->network_mode, ==, BOX_NETWORK_LIST);
	g_assert_true(json_is_false(json_object_get(json, "network")));
}

/* An earlier box knows no "network_mode". */
static void test_public_without_its_field_is_a_list(void)
{
	g_autoptr(BoxSpec) spec = box_spec_new(NULL);

	box_spec_set_network(spec, BOX_NETWORK_PUBLIC, NULL);
	json_auto_t *json = box_spec_to_json(spec, BOX_SPEC_SHOWN);

	g_assert_cmpint(json_object_del(json, "network_mode"), ==, 0);
	g_autoptr(BoxSpec) read = box_spec_from_json(json);

	g_assert_cmpint(read->network_mode, ==, BOX_NETWORK_LIST);
	g_assert_null(*read->allow_hosts);
}

static void test_joining_keeps_what_no_description_has(void)
{
	g_autoptr(BoxSpec) own = box_spec_new(NULL);

	own->disk_reserve_mb = 7;
	box_spec_mark_given(own, "pids");
	json_auto_t *shown = box_spec_to_json(own, BOX_SPEC_SHOWN), *whole = box_spec_to_json(own, BOX_SPEC_PRIVATE);
	g_autoptr(BoxSpec) joined = box_spec_from_json(shown);

	g_assert_null(json_object_get(shown, "settings"));
	g_assert_nonnull(json_object_get(own->settings, "e2b.api_key"));
	box_spec_complete(joined, own);
	json_auto_t *again = box_spec_to_json(joined, BOX_SPEC_PRIVATE);

	g_assert_true(json_equal(whole, again));
}

static void test_only_given_fields_must_agree(void)
{
	g_autoptr(BoxSpec) running = box_spec_new(NULL), wanted = box_spec_new(NULL);

	wanted->memory_mb = 64;
	g_assert_true(box_spec_check_agreement(running, wanted, NULL));
	box_spec_mark_given(wanted, "memory_mb");
	assert_conflict(running, wanted, "memory_mb 512, not 64");
}

static void test_local_agrees_with_all_but_host(void)
{
	g_autoptr(BoxSpec) running = box_spec_new(NULL), wanted = box_spec_new(NULL);

	box_spec_mark_given(wanted, "backend");
	g_free(running->backend);
	running->backend = g_strdup("native");
	g_assert_true(box_spec_check_agreement(running, wanted, NULL));
	g_free(running->backend);
	running->backend = g_strdup("host");
	assert_conflict(running, wanted, "backend host, not local");
}

static void test_mounts_agree_by_target(void)
{
	g_autoptr(BoxSpec) running = box_spec_new(NULL), wanted = box_spec_new(NULL);

	g_ptr_array_add(running->mounts, box_mount_new("/a", "/one", false));
	g_ptr_array_add(wanted->mounts, box_mount_new("/a", "/one", false));
	g_ptr_array_add(wanted->mounts, box_mount_new("/b", "/two", true));
	g_assert_true(box_spec_check_agreement(running, wanted, NULL));
	g_ptr_array_add(running->mounts, box_mount_new("/b", "/two", false));
	assert_conflict(running, wanted, "/two is /b (ro), not /b (rw)");
}

static void test_mount_syntax(void)
{
	/* the flag's value, its target (NULL: refused) */
	static const char *const cases[][2] = {
		{ "/usr/share", "/usr/share" },
		{ "/usr/share/:RO", "/usr/share" },
		{ "/usr/share::ro", "/usr/share" },
		{ "/usr/share://a/./b/../c/", "/a/c" },
		{ "/usr/share:/device:ro", "/device" },
		{ "", NULL },
		{ ":/a", NULL },
		{ "/usr/share:/a:rx", NULL },
		{ "/usr/share:/a:ro:ro", NULL },
		{ "/usr/share:/a/../dev", NULL },
	};
	g_autoptr(BoxSpec) spec = box_spec_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct box_mount *mount = box_mount_parse(spec, cases[i][0], NULL);

		g_assert_cmpstr(mount ? mount->target : NULL, ==, cases[i][1]);
		g_assert_false(mount && mount->writable);
		box_mount_free(mount);
	}
}

int main(int argc, char **argv)
{
	json_set_alloc_funcs(g_malloc, g_free);
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/spec/public-without-its-field", test_public_without_its_field_is_a_list);
	g_test_add_func("/spec/json-round-trip", test_json_round_trip);
	g_test_add_func("/spec/joining", test_joining_keeps_what_no_description_has);
	g_test_add_func("/spec/given-fields", test_only_given_fields_must_agree);
	g_test_add_func("/spec/local-backend", test_local_agrees_with_all_but_host);
	g_test_add_func("/spec/mounts-agree", test_mounts_agree_by_target);
	g_test_add_func("/spec/mount-syntax", test_mount_syntax);
	return g_test_run();
}
