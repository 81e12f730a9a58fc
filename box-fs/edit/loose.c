/* The folded old text is looked for in the folded file, and each place is then checked line by line. */
#include "box-fs/edit/loose.h"

enum {
	WORK_PER_BYTE = 8,
	USUAL_TAB_WIDTH = 4,
	MAX_TAB_WIDTH = 8,
	STEP_BONUS =
		8, /* in a file of spaces, a typed tab is one step of the file's, whatever else speaks against it */
	SPARE_WORK = 16 << 20,
};

struct trial {
	struct span text;
	GArray *pairs, *new_lines;
	unsigned overlooked;
	struct indentation indentation;
	const char *first, *last; /* the bytes of the file that were looked at */
};

static struct line_pair *pair_at(const struct trial *trial, guint index)
{
	return &g_array_index(trial->pairs, struct line_pair, index);
}

static bool is_blank_line(const struct line_parts *line)
{
	return line->body == line->end;
}

static bool has_tab(const char *start, const char *end)
{
	return memchr(start, '\t', end - start);
}

/* Inside a line a model can count spaces, but not those that a tab stands for. */
static bool blanks_fit(struct trial *trial, struct token typed, struct token found)
{
	if (same_bytes(typed.start, typed.end, found.start, found.end))
		return true;
	trial->overlooked |= OVERLOOKED_SPACES;
	if (typed.start == typed.end || found.start == found.end)
		return false;
	return has_tab(typed.start, typed.end) != has_tab(found.start, found.end) ||
	       blanks_width(typed.start, typed.end, 1) == blanks_width(found.start, found.end, 1);
}

static bool body_fits(struct trial *trial, struct line_pair *pair)
{
	const char *end = trial->text.bytes + trial->text.length;
	struct token typed = { .end = pair->typed.body }, found = { .end = pair->found.body };

	while (typed.end < pair->typed.trail) {
		if (found.end == end)
			return false;
		typed = token_at(typed.end, pair->typed.trail);
		found = token_at(found.end, end);
		trial->last = found.end;
		if (typed.folded != found.folded || (typed.folded == ' ' && !blanks_fit(trial, typed, found)))
			return false;
		if (typed.folded == ' ' || same_bytes(typed.start, typed.end, found.start, found.end))
			continue;
		bool is_quote = typed.folded == '"' || typed.folded == '\'';

		trial->overlooked |= is_quote ? OVERLOOKED_QUOTES : OVERLOOKED_SPACES;
	}
	pair->found.trail = found.end;
	return true;
}

static bool ends_line(const struct trial *trial, const char *at)
{
	return at == trial->text.bytes + trial->text.length || *at == '\n';
}

/* The first line may start anywhere in one of the file's. `at` is where its body was found. */
static bool start_fits(struct trial *trial, struct line_pair *pair, const char *at)
{
	const struct line_parts *typed = &pair->typed;
	const char *blanks = trial->first = skip_blanks_back(trial->text.bytes, at);
	bool typed_none = typed->start == typed->body;

	pair->indents = !is_blank_line(typed) && (blanks == trial->text.bytes || blanks[-1] == '\n');
	pair->found.start = typed_none && !pair->indents ? at : blanks;
	pair->found.body = at;
	return pair->indents || typed_none || is_blank_line(typed) ||
	       blanks_fit(trial, (struct token){ typed->start, typed->body, ' ' }, (struct token){ blanks, at, ' ' });
}

static void start_next_line(struct trial *trial, struct line_pair *pair, const char *at, bool is_last)
{
	bool is_absent = is_last && pair->typed.start == pair->typed.end; /* the old text ends with its LF */

	pair->found.start = at;
	pair->found.body = trial->last = is_absent ? at : skip_blanks(at, trial->text.bytes + trial->text.length);
	pair->indents = !is_absent && !ends_line(trial, pair->found.body);
}

/* The last line may end anywhere in one of the file's. */
static bool end_fits(struct trial *trial, struct line_pair *pair, bool is_last)
{
	const struct line_parts *typed = &pair->typed;
	struct line_parts *found = &pair->found;

	found->end = found->trail;
	if (!is_last || typed->trail < typed->end) {
		found->end = trial->last = skip_blanks(found->trail, trial->text.bytes + trial->text.length);
		if (!ends_line(trial, found->end))
			return is_last && blanks_fit(trial, (struct token){ typed->trail, typed->end, ' ' },
						     (struct token){ found->trail, found->end, ' ' });
	}
	if (!same_bytes(typed->trail, typed->end, found->trail, found->end) ||
	    (is_blank_line(typed) && !pair->indents && !same_bytes(typed->start, typed->end, found->start, found->end)))
		trial->overlooked |= OVERLOOKED_TRAILING;
	return is_last || found->end < trial->text.bytes + trial->text.length;
}

static bool lines_fit(struct trial *trial, const char *at)
{
	for (guint i = 0; i < trial->pairs->len; i++) {
		struct line_pair *pair = pair_at(trial, i);
		bool is_last = i + 1 == trial->pairs->len;

		if (i > 0)
			start_next_line(trial, pair, pair[-1].found.end + 1, is_last);
		if ((i == 0 && !start_fits(trial, pair, at)) || !body_fits(trial, pair) ||
		    !end_fits(trial, pair, is_last))
			return false;
	}
	return true;
}

/* Whether every line is indented by the same amount more than was typed, which is then the shift. */
static bool is_uniform(const struct trial *trial, struct indentation *indentation)
{
	bool known = false;

	for (guint i = 0; i < trial->pairs->len; i++) {
		const struct line_pair *pair = pair_at(trial, i);

		if (!pair->indents)
			continue;
		gint64 shift = blanks_width(pair->found.start, pair->found.body, indentation->tab_width) -
			       blanks_width(pair->typed.start, pair->typed.body, indentation->tab_width);

		if (known && shift != indentation->shift)
			return false;
		indentation->shift = shift;
		known = true;
	}
	return true;
}

/* The number of spaces by which the text's indentation most often grows, or 0. */
static int usual_step(struct span text)
{
	size_t seen[MAX_TAB_WIDTH + 1] = { 0 };
	ptrdiff_t above = 0, usual = 0;

	for (const char *at = text.bytes, *end = at + text.length; at && at < end;) {
		const char *start = at += *at == '\n';

		while (at < end && *at == ' ')
			at++;
		ptrdiff_t step = at - start - above;

		if (at == end || *at == '\n')
			continue;
		if (step > 1 && step <= MAX_TAB_WIDTH && ++seen[step] > seen[usual])
			usual = step;
		above = at - start;
		at = memchr(at, '\n', end - at);
	}
	return (int)usual;
}

/* How well a width of tab explains what was typed: best with no shift, and with the new lines on tab stops. */
static int plausibility(const struct trial *trial, struct indentation indentation)
{
	bool on_stops = true;

	for (guint i = 0; on_stops && i < trial->pairs->len; i++) {
		const struct line_pair *pair = pair_at(trial, i);

		on_stops =
			!pair->indents || !has_tab(pair->found.start, pair->found.body) || pair->found.body[-1] == '\t';
	}
	for (guint i = 0; on_stops && i < trial->new_lines->len; i++) {
		const struct line_parts *line = &g_array_index(trial->new_lines, struct line_parts, i);
		gint64 width = blanks_width(line->start, line->body, indentation.tab_width) + indentation.shift;

		on_stops = is_blank_line(line) || width % indentation.tab_width == 0;
	}
	return 1 + 2 * on_stops + (indentation.shift != 0 ? 0 : indentation.tab_width == USUAL_TAB_WIDTH ? 3 : 1);
}

static bool is_tabbed(const struct trial *trial)
{
	for (guint i = 0; i < trial->pairs->len; i++)
		if (pair_at(trial, i)->indents &&
		    has_tab(pair_at(trial, i)->found.start, pair_at(trial, i)->found.body))
			return true;
	return false;
}

static bool choose_indentation(struct trial *trial, bool may_shift, bool wants_best)
{
	static const int tab_widths[] = { USUAL_TAB_WIDTH, 2, MAX_TAB_WIDTH, 3 };
	int best = 0, step = wants_best && !is_tabbed(trial) ? usual_step(trial->text) : 0;

	for (size_t i = 0; i < G_N_ELEMENTS(tab_widths); i++) {
		struct indentation indentation = { tab_widths[i], 0 };

		if (!is_uniform(trial, &indentation) || (indentation.shift != 0 && !may_shift))
			continue;
		int score = wants_best ? plausibility(trial, indentation) + STEP_BONUS * (tab_widths[i] == step) : 1;

		if (score > best) {
			best = score;
			trial->indentation = indentation;
		}
	}
	return best > 0;
}

/*
 * A first line that was typed with no indentation either has lost it with all the others, or starts after it, as an
 * exact match would. The other lines tell which. Beneath a line that starts further in, nothing may be shifted.
 */
static bool indentation_fits(struct trial *trial, bool wants_best)
{
	struct line_pair *first = pair_at(trial, 0);

	if (!first->indents || first->typed.start < first->typed.body)
		return choose_indentation(trial, first->indents || is_blank_line(&first->typed), wants_best);
	struct indentation usual = { USUAL_TAB_WIDTH, 0 };

	first->indents = false;
	bool starts_after = first->found.start < first->found.body && is_uniform(trial, &usual) && usual.shift == 0;

	first->indents = true;
	if (!starts_after && choose_indentation(trial, true, wants_best))
		return true;
	first->indents = false;
	first->found.start = first->found.body;
	return choose_indentation(trial, false, wants_best);
}

/* Only the one passage that is taken is worth a pass over the new text. */
static bool fits_at(struct trial *trial, const char *at, bool wants_best)
{
	trial->overlooked = 0;
	trial->first = trial->last = at;
	if (!lines_fit(trial, at) || !indentation_fits(trial, wants_best))
		return false;
	for (guint i = 0; i < trial->pairs->len; i++) {
		const struct line_pair *pair = pair_at(trial, i);

		if (pair->indents &&
		    !same_bytes(pair->typed.start, pair->typed.body, pair->found.start, pair->found.body))
			trial->overlooked |= OVERLOOKED_INDENTATION;
	}
	return true;
}

/* From `at` in the text, passes `count` bytes of its folded form and what is folded away after them. */
static const char *unfold(struct span text, const char *at, size_t count)
{
	for (;;) {
		struct token token = token_at(at, text.bytes + text.length);

		if (!is_folded_away(token, text) && count-- == 0)
			return at;
		at = token.end;
	}
}

static void find_fits(struct trial *trial, struct span old, struct loose_match *match)
{
	g_autoptr(GString) wanted = fold(old);

	if (strspn(wanted->str, "\n") == wanted->len)
		return;
	g_autoptr(GString) folded = fold(trial->text);
	const char *end = folded->str + folded->len, *passed = folded->str, *at = trial->text.bytes;
	size_t work = 0;

	for (const char *hit = passed; match->count < LOOSE_MAX_FITS; passed = hit++) {
		if (!(hit = memmem(hit, end - hit, wanted->str, wanted->len)))
			return;
		at = unfold(trial->text, at, hit - passed);
		if (fits_at(trial, at, false))
			match->starts[match->count++] = at;
		work += old.length + (trial->last - trial->first);
		if (work > WORK_PER_BYTE * trial->text.length + SPARE_WORK) {
			match->count = match->count > 1 ? match->count : 0; /* one fit may not be the only one */
			return;
		}
	}
}

void loose_find(struct span text, struct span old, struct span new, struct loose_match *match)
{
	if (old.length > LOOSE_MAX_TEXT || new.length > LOOSE_MAX_TEXT)
		return;
	g_autoptr(GArray) old_lines = split_lines(old);
	g_autoptr(GArray) new_lines = split_lines(new);
	struct trial trial = { .text = text, .new_lines = new_lines };

	trial.pairs = match->pairs = g_array_new(FALSE, TRUE, sizeof(struct line_pair));
	g_array_set_size(trial.pairs, old_lines->len);
	for (guint i = 0; i < old_lines->len; i++)
		pair_at(&trial, i)->typed = g_array_index(old_lines, struct line_parts, i);
	find_fits(&trial, old, match);
	if (match->count != 1)
		return;
	fits_at(&trial, match->starts[0], true);
	match->passage.bytes = pair_at(&trial, 0)->found.start;
	match->passage.length = pair_at(&trial, old_lines->len - 1)->found.end - match->passage.bytes;
	match->overlooked = trial.overlooked;
	match->indentation = trial.indentation;
}

void loose_match_clear(struct loose_match *match)
{
	g_clear_pointer(&match->pairs, g_array_unref);
}

char *describe_overlooked(unsigned overlooked)
{
	static const char *const names[] = { "spaces", "quotes", "trailing blanks", "indentation" };
	GString *list = g_string_new(overlooked ? NULL : "exact");

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (overlooked & 1U << i)
			g_string_append_printf(list, "%s%s", list->len ? ", " : "", names[i]);
	return g_string_free(list, FALSE);
}
