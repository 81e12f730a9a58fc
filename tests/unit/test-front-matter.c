#include "box-skill/document.h"

#include "common/base/json.h"
#include "common/skills/front-matter.h"
#include "common/skills/skill.h"

static struct box_skill *parse(const char *text, GError **error)
{
	return box_skill_parse("/store/tool", "SKILL.md", text, strlen(text), error);
}

static void test_descriptions(void)
{
	static const struct {
		const char *yaml, *description;
		size_t warnings;
	} cases[] = {
		{ "description: plain", "plain", 0 },
		{ "description: >\n  one\n  two", "one two", 0 },
		{ "description: |\n  one\n  ---\n  two", "one\n---\ntwo", 0 },
		{ "description: Two jobs: sort and merge", "Two jobs: sort and merge", 1 },
		{ "description: Use when: a\n  or: b\nlicense: MIT", "Use when: a or: b", 1 },
		{ "description: wrapped at\nthe margin", "wrapped at the margin", 1 },
		{ "description:\n  Jobs: sort", "Jobs: sort", 1 },
		{ "description: Post to the #sales channel\n# note\nx: 1 #y", "Post to the #sales channel", 1 },
		{ "description: #1 for\n  #sales", "#1 for #sales", 1 },
		{ "description: Sorts # a comment", "Sorts", 1 },
		{ "description: C# and F#", "C# and F#", 0 },
		{ "description: 'the #sales channel' #why", "the #sales channel", 0 },
		{ "description: >\n  the #sales channel", "the #sales channel", 0 },
		{ "description:tight", "tight", 1 },
		{ "description:\xc2\xa0pasted", "pasted", 1 },
		{ "description: [beta] sorts", "[beta] sorts", 1 },
		{ "description: *bold* `code`", "*bold* `code`", 1 },
		{ "description: 'it's here'", "it's here", 1 },
		{ "description: \"say \"hi\" in C:\\x\"", "say \"hi\" in C:\\x", 1 },
		{ "description: \033[2J", "\033[2J", 1 },
		{ "description: fine\nargument-hint: [a] [b]", "fine", 1 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = g_strconcat("---\nname: tool\n", cases[i].yaml, "\n---\n\nbody\n---\n", NULL);
		g_autoptr(GError) error = NULL;
		g_autoptr(BoxSkill) skill = parse(text, &error);

		g_assert_no_error(error);
		g_assert_cmpstr(skill->description, ==, cases[i].description);
		g_assert_cmpstr(skill->instructions, ==, "body\n---\n");
		g_assert_cmpuint(json_array_size(skill->warnings), ==, cases[i].warnings);
	}
}

/* The check skips ASCII by the word, so each kind of character is tried at each offset. */
static void test_encoding_at_every_offset(void)
{
	static const char head[] = "---\nname: tool\n---\n";
	static const char *const pieces[] = { "\x7f", "é", "汉汉汉汉汉汉汉汉汉汉汉汉", "🎨", "\x80", "\xe6\xb1",
					      "\xff", "" };

	for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++) {
		for (int before = 0; before < 48; before++) {
			for (int after = 0; after < 12; after++) {
				g_autoptr(GString) text = g_string_new(head);

				g_string_append_printf(text, "%*s", before, "");
				g_string_append_len(text, pieces[i], MAX(strlen(pieces[i]), 1));
				g_string_append_printf(text, "%*s", after, "");
				g_autoptr(BoxSkill) skill =
					box_skill_parse("tool", "SKILL.md", text->str, text->len, NULL);

				g_assert_cmpint(skill != NULL, ==, g_utf8_validate_len(text->str, text->len, NULL));
			}
		}
	}
}

static void test_refusals(void)
{
	static const char *const cases[][2] = {
		{ "", "it is empty" },
		{ "# Title\n", "no front matter" },
		{ "---\nname: a\n", "no line --- closes" },
		{ "---\n---\n", "no `key: value`" },
		{ "---\n- a\n---\n", "no `key: value`" },
		{ "---\nname: a\ndescription: [open\n---\n", "from line 3" },
		{ "---\nname: a\ndescription: \"open\n---\n", "not valid YAML" },
		{ "---\nname: caf\xe9\n---\n", "SKILL.md:2: not UTF-8" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = NULL;

		g_assert_null(parse(cases[i][0], &error));
		g_assert_true(box_error_is(error, BOX_BAD_SKILL));
		g_assert_true(g_str_has_prefix(error->message, "/store/tool/SKILL.md"));
		g_assert_nonnull(strstr(error->message, cases[i][1]));
	}
}

static void test_edits(void)
{
	static const char *const cases[][3] = {
		{ NULL, "{\"instructions\":\"b\",\"description\":\"a: b\",\"name\":\"123\",\"display_name\":\" \"}",
		  "---\nname: \"123\"\ndescription: \"a: b\"\n---\n\nb" },
		{ "---\n# top\nname: 'a'\ndescription: >\n  old\n\n  text\n# kept\nx:  [1, 2] # too\n---\n\nb\n",
		  "{\"name\":\"a\",\"description\":\"new\",\"display_name\":\"A\",\"instructions\":null}",
		  "---\n# top\nname: 'a'\ndescription: new\n# kept\nx:  [1, 2] # too\ndisplay_name: A\n---\n\nb\n" },
		{ "\xef\xbb\xbf---\r\nname: a\r\nx: b: c\r\ndisplay_name: A\r\n---\r\nb\r\n", "{\"display_name\":\"\"}",
		  "---\r\nname: a\r\nx: \"b: c\"\r\n---\r\n\r\nb\r\n" },
		{ "---\nname: &n a\nx: {y: *n, z: '1', w: 1}\n---\n", "{\"name\":\"b\"}",
		  "---\nname: b\nx: {y: a, z: \"1\", w: 1}\n---\n\n" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		const char *original = cases[i][0];
		json_auto_t *changes = json_loads(cases[i][1], 0, NULL);
		g_autofree char *edited = skill_document_edit(original, original ? strlen(original) : 0, changes, NULL);

		g_assert_cmpstr(edited, ==, cases[i][2]);
	}
}

static char *random_text(GRand *random)
{
	static const char *const pieces[] = {
		"\n",
		"\n",
		"\nname: ",
		"\ndescription: ",
		"\nx: ",
		"  ",
		": ",
		"- ",
		"[",
		"]",
		"{",
		"}",
		"\"",
		"'",
		"\\",
		"&a ",
		"*a",
		" #",
		"|",
		"---",
		"\r",
		"\t",
		"\033",
		"word",
		"汉",
		"\xe2\x80\xa8",
		"\xef\xbb\xbf",
		"1",
	};
	GString *text = g_string_new(NULL);

	for (int count = g_rand_int_range(random, 0, 12); count > 0; count--)
		g_string_append(text, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
	return g_string_free(text, FALSE);
}

/* Whatever loads can be given any description, which reads back, and no other key changes. */
static void test_random_documents(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	guint loaded = 0;

	for (int round = 0; round < 10000; round++) {
		g_autofree char *yaml = random_text(random);
		g_autofree char *tail = random_text(random);
		g_autofree char *description = g_strstrip(g_strconcat("d", tail, NULL));
		g_autofree char *text = g_strconcat("---\nkey: ", yaml, "\n---\nbody", NULL);
		g_autoptr(BoxSkill) before = parse(text, NULL);

		if (!before)
			continue;
		json_auto_t *changes = json_pack("{ss}", "description", description);
		g_autofree char *edited = skill_document_edit(text, strlen(text), changes, NULL);

		g_assert_nonnull(edited);
		g_autoptr(BoxSkill) after = parse(edited, NULL);

		g_assert_nonnull(after);
		json_object_update(before->front_matter, changes);
		g_assert_true(json_equal(before->front_matter, after->front_matter));
		loaded++;
	}
	g_assert_cmpuint(loaded, >, 3000);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	json_set_alloc_funcs(g_malloc, g_free);
	g_test_add_func("/front-matter/descriptions", test_descriptions);
	g_test_add_func("/front-matter/refusals", test_refusals);
	g_test_add_func("/front-matter/encoding-at-every-offset", test_encoding_at_every_offset);
	g_test_add_func("/front-matter/edits", test_edits);
	g_test_add_func("/front-matter/random-documents", test_random_documents);
	return g_test_run();
}
