#include "box-exec/cli/excerpt.h"

#include "common/base/text.h"
#include "common/settings/config.h"

static void append(struct excerpt_text *text, const char *start, const char *end)
{
	guint64 characters = 0;

	/* g_utf8_strlen would stop at a NUL. */
	for (const char *byte = start; byte < end; byte++)
		characters += (*byte & 0xc0) != 0x80;
	text->characters += characters;
	box_capture_add(&text->ends, start, end - start);
}

static void close_gap(struct excerpt *excerpt)
{
	struct excerpt_text *gap = &excerpt->gap;

	if (gap->characters)
		box_capture_add(&excerpt->body.ends, gap->ends.kept->str, gap->ends.kept->len);
	excerpt->body.characters += gap->characters;
	gap->characters = 0;
	box_capture_clear(&gap->ends);
}

static bool is_space(const char *character)
{
	return *character == '\v' || g_unichar_isspace(g_utf8_get_char(character));
}

static void add_whole_characters(struct excerpt *excerpt, const char *bytes, size_t length)
{
	g_autoptr(GString) text = g_string_sized_new(length);

	excerpt->lossy |= !box_append_utf8(text, bytes, length);
	const char *start = text->str, *end = start + text->len, *gap = end;

	while (!excerpt->body.characters && start < end && is_space(start))
		start = g_utf8_next_char(start);
	while (gap > start && is_space(g_utf8_prev_char(gap)))
		gap = g_utf8_prev_char(gap);
	if (gap > start) {
		close_gap(excerpt);
		append(&excerpt->body, start, gap);
	}
	append(&excerpt->gap, gap, end);
}

void excerpt_add(struct excerpt *excerpt, const char *bytes, size_t length)
{
	g_autoptr(GString) all = g_string_new_len(excerpt->unfinished, (gssize)excerpt->unfinished_length);

	spool_add(&excerpt->whole, bytes, length);
	g_string_append_len(all, bytes, (gssize)length);
	size_t last = all->len ? box_utf8_floor(all->str, all->len - 1) : 0;
	size_t whole = (guchar)all->str[last] >= 0xc0 ? last : all->len;

	excerpt->unfinished_length = all->len - whole;
	memcpy(excerpt->unfinished, all->str + whole, excerpt->unfinished_length);
	add_whole_characters(excerpt, all->str, whole);
}

/* The note takes its room from the text, so its own length is part of the number in it. */
static char *note_for(guint64 excess)
{
	for (size_t length = 0;; length++) {
		char *note = g_strdup_printf("\n\n... [%" G_GUINT64_FORMAT " characters truncated] ...\n\n",
					     excess + length);

		if (strlen(note) == length)
			return note;
		g_free(note);
	}
}

static void cut_middle(struct excerpt_text *body, glong most)
{
	GString *text = body->ends.kept;
	g_autofree char *note = note_for(body->characters - most);
	glong room = most - (glong)strlen(note), head = room * 6 / 10;
	const char *from = g_utf8_offset_to_pointer(text->str, head);
	const char *to = g_utf8_offset_to_pointer(text->str + text->len, head - room);
	gssize at = from - text->str;

	g_string_insert(g_string_erase(text, at, to - from), at, note);
}

void excerpt_report(struct excerpt *excerpt, const char *name, json_t *result)
{
	g_autofree char *truncated_key = g_strconcat(name, "_truncated", NULL);
	g_autofree char *lossy_key = g_strconcat(name, "_lossy", NULL);

	add_whole_characters(excerpt, excerpt->unfinished, excerpt->unfinished_length);
	const GString *text = excerpt->body.ends.kept;
	glong most = box_config_int("limits.max_output_chars");
	bool truncated = excerpt->body.characters > (guint64)most;

	if (truncated)
		cut_middle(&excerpt->body, most);
	json_object_set_new(result, name, text ? json_stringn(text->str, text->len) : json_string(""));
	json_object_set_new(result, truncated_key, json_boolean(truncated));
	json_object_set_new(result, lossy_key, json_boolean(excerpt->lossy));
}

void excerpt_clear(struct excerpt *excerpt)
{
	box_capture_clear(&excerpt->body.ends);
	box_capture_clear(&excerpt->gap.ends);
	spool_clear(&excerpt->whole);
}
