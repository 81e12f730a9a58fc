#include "box-fs/edit/difference.h"

#include "box-fs/edit/fold.h"
#include "common/base/text.h"

enum {
	MAX_LINES = 3,
	MAX_SHOWN = 40, /* characters */
	FEW_BYTES = 12,
	EDGE = 4,
};

static bool is_invisible(gunichar c)
{
	return c != ' ' && (!g_unichar_isgraph(c) || g_unichar_isspace(c) || g_unichar_iszerowidth(c));
}

/* A letter gets its number only where so little differs that the reader may not see how. */
static void append_visibly(GString *out, const char *start, const char *end)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const char *at;
	int shown = 0;

	box_append_utf8(text, start, MIN(end - start, 4 * MAX_SHOWN + 4));
	g_string_append(out, start == end ? "nothing" : "\"");
	for (at = text->str; at < text->str + text->len && shown++ < MAX_SHOWN; at = g_utf8_next_char(at)) {
		gunichar c = g_utf8_get_char(at);

		if (!is_invisible(c))
			g_string_append_unichar(out, c);
		if (c == '\t')
			g_string_append(out, "<TAB>");
		else if (is_invisible(c) || (c > 0x7f && (end - start <= FEW_BYTES || !g_unichar_isalnum(c))))
			g_string_append_printf(out, "<U+%04X>", c);
	}
	if (start < end)
		g_string_append(out, at < text->str + text->len ? "\"..." : "\"");
}

static bool continues_character(const char *at, const char *end)
{
	return at < end && (*at & 0xc0) == 0x80;
}

/* Leaves of two lines only what lies between their common start and their common end. */
static void trim_shared(struct line_parts *a, struct line_parts *b)
{
	ptrdiff_t shorter = MIN(a->end - a->start, b->end - b->start), head = 0, tail = 0;

	while (head < shorter && a->start[head] == b->start[head])
		head++;
	while (head > 0 && continues_character(a->start + head, a->end))
		head--;
	while (head + tail < shorter && a->end[-1 - tail] == b->end[-1 - tail])
		tail++;
	while (continues_character(a->end - tail, a->end))
		tail--;
	*a = (struct line_parts){ .start = a->start + head, .end = a->end - tail };
	*b = (struct line_parts){ .start = b->start + head, .end = b->end - tail };
}

/* What was wanted may start and end inside a line, and the rest of that line is no difference. */
static void trim_unwanted(struct line_parts *found, const struct line_parts *wanted, bool is_first, bool is_last)
{
	ptrdiff_t length = wanted->end - wanted->start, edge = MIN(length, EDGE);
	const char *at = memmem(found->start, found->end - found->start, wanted->start, edge);

	if (is_first && wanted->start == wanted->body && at)
		found->start = length ? at : found->end;
	const char *from = found->start + MIN((length - edge) / 2, found->end - found->start);

	at = memmem(from, found->end - from, wanted->end - edge, edge);
	if (is_last && at)
		found->end = at + edge;
}

char *describe_differences(struct span passage, size_t line, struct span wanted)
{
	size_t compared = MIN(wanted.length, 2 * passage.length + MAX_SHOWN);
	g_autoptr(GArray) found_lines = split_lines(passage);
	g_autoptr(GArray) wanted_lines = split_lines((struct span){ wanted.bytes, compared });
	GString *out = g_string_new(NULL);

	for (guint i = 0, told = 0; i < MIN(found_lines->len, wanted_lines->len) && told < MAX_LINES; i++) {
		struct line_parts found = g_array_index(found_lines, struct line_parts, i);
		struct line_parts typed = g_array_index(wanted_lines, struct line_parts, i);

		trim_unwanted(&found, &typed, i == 0, i + 1 == wanted_lines->len);
		trim_shared(&found, &typed);
		if (found.start == found.end && typed.start == typed.end)
			continue;
		g_string_append_printf(out, "Line %zu has ", line + i);
		append_visibly(out, found.start, found.end);
		g_string_append(out, " where old_string has ");
		append_visibly(out, typed.start, typed.end);
		g_string_append(out, ".\n");
		told++;
	}
	return g_string_free(out, FALSE);
}
