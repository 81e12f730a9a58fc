#include "common/skills/catalogue.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/skills/store.h"

#define ELLIPSIS "..."

enum {
	SHORTEST_SUMMARY = 24, /* bytes; less tells a model nothing */
	MAX_FOUND = 20,
};

GPtrArray *box_catalogue_skills(const char *tenant, char *const *bound)
{
	g_autoptr(GError) error = NULL;
	GPtrArray *skills = box_store_list_bound(tenant, NULL, NULL, &error);

	if (!skills) {
		box_warn("the skills are left out: %s", error->message);
		return g_ptr_array_new();
	}
	for (guint i = skills->len; bound && i-- > 0;)
		if (!g_strv_contains((const char *const *)bound, ((struct box_skill *)skills->pdata[i])->name))
			g_ptr_array_remove_index(skills, i);
	return skills;
}

static char *on_one_line(const char *text)
{
	g_autofree char *line = g_strdelimit(g_strdup(text), "\n\r\t", ' ');

	return box_printable_line(line);
}

static void append_element(GString *block, const char *tag, const char *text)
{
	g_autofree char *printable = on_one_line(text);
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

/* With each description cut to `most` bytes. Adds nothing, and returns false, if that is over the room. */
static bool append_summaries(GString *text, const GPtrArray *skills, size_t most, size_t room)
{
	size_t start = text->len;

	g_string_append(text, most == G_MAXSIZE ? "The skills:" : "The skills (query gives whole descriptions):");
	for (guint i = 0; i < skills->len && text->len <= room; i++) {
		const struct box_skill *skill = skills->pdata[i];
		g_autofree char *line = on_one_line(skill->description);
		bool cut = strlen(line) > most;

		if (cut)
			line[box_utf8_floor(line, most - strlen(ELLIPSIS))] = '\0';
		g_string_append_printf(text, "\n- %s: %s%s", skill->name, line, cut ? ELLIPSIS : "");
	}
	if (text->len <= room)
		return true;
	g_string_truncate(text, start);
	return false;
}

static void append_names(GString *text, const GPtrArray *skills, size_t room)
{
	static const char more[] = ", and more.";

	g_string_append_printf(text,
			       "There are %u skills; use query to find those for a task. Their names:", skills->len);
	for (guint i = 0; i < skills->len; i++) {
		const char *name = ((struct box_skill *)skills->pdata[i])->name;

		if (text->len + strlen(", ") + strlen(name) + (i + 1 < skills->len ? strlen(more) : 0) > room) {
			g_string_append(text, more);
			return;
		}
		g_string_append_printf(text, "%s %s", i ? "," : "", name);
	}
}

void box_catalogue_append_brief(GString *text, const GPtrArray *skills, size_t room)
{
	if (skills->len == 0) {
		g_string_append(text, "There are no skills at present.");
		return;
	}
	if (append_summaries(text, skills, G_MAXSIZE, room))
		return;
	for (size_t most = room; most >= SHORTEST_SUMMARY; most -= most / SHORTEST_SUMMARY)
		if (append_summaries(text, skills, most, room))
			return;
	append_names(text, skills, room);
}

struct hit {
	const struct box_skill *skill;
	double score;
};

static int compare_hits(const void *a, const void *b)
{
	const struct hit *first = a, *second = b;

	return (first->score < second->score) - (first->score > second->score);
}

static bool has_word(const char *text, const char *word)
{
	g_autofree char *folded = g_utf8_casefold(text, -1);

	return strstr(folded, word) != NULL;
}

/* A word counts for more in a name, and for less the more skills have it, so that "a" and "the" decide nothing. */
static void score_word(struct hit *hits, guint count, const char *word)
{
	g_autofree guint8 *weights = g_new(guint8, count);
	guint having = 0;

	for (guint i = 0; i < count; i++) {
		weights[i] = 2 * has_word(hits[i].skill->name, word) + has_word(hits[i].skill->description, word);
		having += weights[i] > 0;
	}
	for (guint i = 0; having && i < count; i++)
		hits[i].score += (double)weights[i] / having;
}

json_t *box_catalogue_search(const GPtrArray *skills, const char *query)
{
	g_autofree char *folded = g_utf8_casefold(query, -1);
	g_auto(GStrv) words = g_strsplit_set(folded, " \t\r\n,.;:?!\"()", -1);
	g_autoptr(GArray) hits = g_array_new(FALSE, FALSE, sizeof(struct hit));
	json_t *found = json_array();
	guint total = 0;

	for (guint i = 0; i < skills->len; i++)
		g_array_append_vals(hits, &(struct hit){ skills->pdata[i], 0 }, 1);
	for (char **word = words; *word; word++)
		if (**word)
			score_word((struct hit *)hits->data, hits->len, *word);
	g_array_sort(hits, compare_hits);
	for (; total < hits->len && g_array_index(hits, struct hit, total).score > 0; total++) {
		const struct box_skill *skill = g_array_index(hits, struct hit, total).skill;

		if (total < MAX_FOUND)
			json_array_append_new(found, json_pack("{ss so}", "name", skill->name, "description",
							       box_json_text(skill->description)));
	}
	return json_pack("{so si sb}", "skills", found, "total", (int)total, "truncated", total > MAX_FOUND);
}
