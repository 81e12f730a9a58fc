#include "box-fs/edit/restyle.h"

enum {
	REACH = 32 /* how far a line may have moved and still be known */
};

struct styling {
	const struct loose_match *match;
	bool uses_tabs;
	bool *taken; /* for each old line: whether a new one has been made from it */
	gint64 next; /* the old line that the next new one is likeliest to be made from */
	GString *out;
};

static const struct line_pair *pair_at(const struct styling *styling, gint64 index)
{
	return &g_array_index(styling->match->pairs, struct line_pair, index);
}

static void append_range(GString *out, const char *start, const char *end)
{
	g_string_append_len(out, start, end - start);
}

/* The passage decides, or else the rest of the file. */
static bool uses_tabs(const struct styling *styling, struct span text)
{
	bool indented = false;

	for (guint i = 0; i < styling->match->pairs->len; i++) {
		const struct line_pair *pair = pair_at(styling, i);

		if (pair->indents && *pair->found.start == '\t')
			return true;
		indented |= pair->indents && pair->found.start < pair->found.body;
	}
	return !indented && memmem(text.bytes, text.length, "\n\t", 2) && !memmem(text.bytes, text.length, "\n  ", 3);
}

static bool is_free(const struct styling *styling, gint64 index)
{
	return index >= 0 && index < styling->match->pairs->len && !styling->taken[index];
}

static bool repeats(const struct styling *styling, const struct line_parts *line, gint64 index)
{
	return is_free(styling, index) && same_bytes(line->start, line->end, pair_at(styling, index)->typed.start,
						     pair_at(styling, index)->typed.end);
}

/* The old line that a new one repeats, or else the one in whose place it stands; NULL if there is none left. */
static const struct line_pair *take_source(struct styling *styling, const struct line_parts *line, gint64 from_end)
{
	gint64 index = styling->next, counted_back = styling->match->pairs->len - from_end;

	if (!repeats(styling, line, index) && repeats(styling, line, counted_back))
		index = counted_back;
	for (int away = 1; away <= REACH && line->body < line->end && !repeats(styling, line, index); away++)
		if (repeats(styling, line, styling->next + away))
			index = styling->next + away;
		else if (repeats(styling, line, styling->next - away))
			index = styling->next - away;
	styling->next = index + 1;
	return is_free(styling, index) ? pair_at(styling, index) : NULL;
}

static bool append_indentation(struct styling *styling, const struct line_parts *line, const struct line_pair *source)
{
	struct indentation indentation = styling->match->indentation;

	if (source && source->indents && same_bytes(line->start, line->body, source->typed.start, source->typed.body)) {
		append_range(styling->out, source->found.start, source->found.body);
		return true;
	}
	gint64 width = blanks_width(line->start, line->body, indentation.tab_width) + indentation.shift;
	const char *last_tab = memrchr(line->start, '\t', line->body - line->start);
	gint64 aligning = last_tab ? blanks_width(last_tab + 1, line->body, 1) : 0; /* spaces that were meant as such */

	if (width < 0)
		return line->body == line->end;
	for (; styling->uses_tabs && width - aligning >= indentation.tab_width; width -= indentation.tab_width)
		g_string_append_c(styling->out, '\t');
	for (; width > 0; width--)
		g_string_append_c(styling->out, ' ');
	return true;
}

/* What the line shares at either end with the one that was typed for `source` is copied from the file. */
static void append_body(GString *out, const struct line_parts *line, const struct line_pair *source)
{
	const char *new = line->body, *old = source->typed.body, *found = source->found.body;
	const char *old_end = source->typed.trail, *found_end = source->found.trail;
	ptrdiff_t shared = 0;

	while (new < line->trail &&
	       old < old_end &&same_bytes(new, token_at(new, line->trail).end, old, token_at(old, old_end).end)) {
		new = token_at(new, line->trail).end;
		old = token_at(old, old_end).end;
		found = token_at(found, found_end).end;
	}
	append_range(out, source->found.body, found);
	while (shared < MIN(line->trail - new, old_end - old) && line->trail[-1 - shared] == old_end[-1 - shared])
		shared++;
	for (; old < old_end - shared; old = token_at(old, old_end).end)
		found = token_at(found, found_end).end;
	append_range(out, new, line->trail - (old_end - old));
	append_range(out, found, found_end);
}

static bool append_line(struct styling *styling, const struct line_parts *line, const struct line_pair *source,
			bool starts_line)
{
	const struct line_pair *first = pair_at(styling, 0);

	/* The blanks before the first line are of another kind than those of the rest, unless it starts a line too. */
	if (source && (source != first || first->indents) == starts_line &&
	    same_bytes(line->start, line->end, source->typed.start, source->typed.end)) {
		append_range(styling->out, source->found.start, source->found.end);
		return true;
	}
	if (!starts_line || line->start == line->end || !(styling->match->overlooked & OVERLOOKED_INDENTATION))
		append_range(styling->out, line->start, line->body);
	else if (!append_indentation(styling, line, source))
		return false;
	if (source)
		append_body(styling->out, line, source);
	else
		append_range(styling->out, line->body, line->trail);
	append_range(styling->out, line->trail, line->end);
	return true;
}

GString *restyle(struct span text, const struct loose_match *match, struct span old, struct span new, size_t most)
{
	const char *new_end = new.bytes + new.length;

	/* An edit that only moves lines in or out, when it is sent again, must not move them further. */
	if (same_bytes(new.bytes, new_end, match->passage.bytes, match->passage.bytes + match->passage.length))
		return g_string_new_len(new.bytes, (gssize) new.length);
	/* To send one text as both can only be a way to ask for the characters that were typed. */
	bool as_typed = same_bytes(new.bytes, new_end, old.bytes, old.bytes + old.length);
	g_autoptr(GArray) lines = split_lines(new);
	g_autoptr(GString) out = g_string_new(NULL);
	g_autofree bool *taken = g_new0(bool, match->pairs->len);
	g_autofree bool *walked = g_new0(bool, match->pairs->len);
	struct styling styling = { .match = match, .taken = taken, .out = out };

	styling.uses_tabs = uses_tabs(&styling, text);
	for (guint i = 0; i < lines->len && out->len <= most; i++) {
		const struct line_parts *line = &g_array_index(lines, struct line_parts, i);
		const struct line_pair *source = as_typed ? NULL : take_source(&styling, line, lines->len - i);

		/* An old line serves once as itself and once for a changed line, which keeps the time linear. */
		if (source) {
			bool *used = &(repeats(&styling, line, styling.next - 1) ? taken : walked)[styling.next - 1];

			source = *used ? NULL : source;
			*used = true;
		}
		if (i > 0)
			g_string_append_c(out, '\n');
		if (!append_line(&styling, line, source, i > 0 || pair_at(&styling, 0)->indents))
			return NULL;
	}
	return g_steal_pointer(&out);
}
