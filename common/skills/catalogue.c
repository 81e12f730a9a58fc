#include "common/skills/catalogue.h"

#include "common/base/text.h"
#include "common/skills/skill.h"

static void append_element(GString *block, const char *tag, const char *text)
{
	g_autofree char *line = g_strdelimit(g_strdup(text), "\n\r\t", ' ');
	g_autofree char *printable = box_printable_line(line);
	g_autofree char *escaped = g_markup_escape_text(printable, -1);

	g_string_append_printf(block, "<%s>%s</%s>\n", tag, escaped, tag);
}

GString *box_catalogue(const GPtrArray *skills)
{
	GString *block = g_string_new(NULL);

	if (skills->len == 0)
		return block;
	g_string_append(block, "<available_skills>\n");
	for (guint i = 0; i < skills->len; i++) {
		const struct box_skill *skill = skills->pdata[i];
		g_autofree char *location = g_build_filename(BOX_SKILLS_TARGET, skill->name, skill->entry_file, NULL);

		g_string_append(block, "<skill>\n");
		append_element(block, "name", skill->name);
		append_element(block, "description", skill->description);
		append_element(block, "location", location);
		g_string_append(block, "</skill>\n");
	}
	/* The two characters that are valid UTF-8, printable, and yet not allowed in XML. */
	g_string_replace(block, "\xef\xbf\xbe", "\\ufffe", 0);
	g_string_replace(block, "\xef\xbf\xbf", "\\uffff", 0);
	return g_string_append(block, "</available_skills>\n");
}
