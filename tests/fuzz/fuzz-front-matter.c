/* Reading, mending and editing a SKILL.md. */
#include "box-skill/document.h"
#include "common/base/json.h"
#include "common/skills/front-matter.h"
#include "tests/fuzz/fuzz.h"

static void check_entries(const char *yaml)
{
	g_autoptr(GArray) entries = box_front_matter_entries(yaml);

	for (guint i = 0; i < entries->len; i++) {
		const struct box_front_entry *entry = &g_array_index(entries, struct box_front_entry, i);

		g_assert_true(entry->start == yaml && entry->end >= yaml);
		yaml = entry->end;
	}
	g_assert_cmpstr(yaml, ==, "");
}

static struct box_front_matter *check_means(const char *text, const json_t *expected)
{
	g_autoptr(GError) error = NULL;
	struct box_front_matter *front = box_front_matter_parse("SKILL.md", text, strlen(text), &error);

	g_assert_no_error(error);
	json_auto_t *found = box_yaml_to_json(front->mapping);

	g_assert_true(json_equal(found, expected));
	return front;
}

static void check_saved_on_windows(const char *text, const struct box_front_matter *front)
{
	g_autoptr(GString) saved = g_string_prepend(g_string_new(text), "\xef\xbb\xbf");
	json_auto_t *expected = box_yaml_to_json(front->mapping);

	g_string_replace(saved, "\n", "\r\n", 0);
	g_autoptr(BoxFrontMatter) again = check_means(saved->str, expected);

	g_assert_cmpstr(again->body, ==, front->body);
}

/* The body serves as the new description. Nothing else may change. */
static void check_edit(const char *text, const struct box_front_matter *front)
{
	g_autofree char *description = g_strconcat(front->body, "x", NULL);
	json_auto_t *changes = json_pack("{so}", "description", box_json_text(g_strstrip(description)));
	json_auto_t *expected = box_yaml_to_json(front->mapping);
	g_autofree char *edited = skill_document_edit(text, strlen(text), changes, NULL);

	json_object_update(expected, changes);
	if (edited)
		box_front_matter_free(check_means(edited, expected));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(BoxFrontMatter) front = box_front_matter_parse("SKILL.md", (const char *)data, size, &error);
	g_autofree char *text = g_strndup((const char *)data, size);

	if (!front) {
		g_assert_true(box_error_is(error, BOX_BAD_SKILL) && g_str_has_prefix(error->message, "SKILL.md"));
		return 0;
	}
	check_entries(front->yaml);
	if (strlen(text) < size)
		return 0;
	if (!front->bom && !strchr(text, '\r'))
		check_saved_on_windows(text, front);
	check_edit(text, front);
	return 0;
}
