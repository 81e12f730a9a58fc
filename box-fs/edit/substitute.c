#include "box-fs/edit/substitute.h"

#include "box-fs/edit/difference.h"
#include "box-fs/edit/nearest.h"
#include "box-fs/edit/restyle.h"
#include "box-fs/encoding-check.h"
#include "box-fs/encoding.h"
#include "common/workspace/change.h"

enum {
	MAX_LISTED = LOOSE_MAX_FITS - 1
};

/* Matches are found in `text`, which is the file itself or else the file with every line end as LF. */
struct search {
	const GString *file, *text;
	struct span old, new;
	bool translated;
	bool once;               /* only the first match counts */
	size_t in_file, in_text; /* one place in both; it only moves forward */
	size_t next_lf;          /* in the file: the first from in_file on, or else the last */
	const char *ending;      /* of the line that next_lf ends */
};

static struct span span_of(const GString *string)
{
	return (struct span){ string->str, string->len };
}

static bool holds(struct span span, char byte)
{
	return memchr(span.bytes, byte, span.length);
}

/* The text as read shows it. */
static GString *with_plain_ends(struct span span)
{
	GString *plain = g_string_sized_new(span.length);

	for (size_t i = 0; i < span.length; i++)
		if (span.bytes[i] != '\n' || i == 0 || span.bytes[i - 1] != '\r')
			g_string_append_c(plain, span.bytes[i] == '\r' ? '\n' : span.bytes[i]);
	return plain;
}

static const char *find(const GString *text, size_t from, struct span old)
{
	return memmem(text->str + from, text->len - from, old.bytes, old.length);
}

/* The match after `match`, without overlap. */
static const char *find_next(const struct search *search, const char *match)
{
	if (search->old.length == 0 || search->once)
		return NULL;
	return find(search->text, match - search->text->str + search->old.length, search->old);
}

/* Moves to an offset in the text, and copies the file's bytes on the way unless `edited` is NULL. */
static void advance(struct search *search, size_t to, GString *edited)
{
	const char *file = search->file->str;
	size_t from = search->in_file;

	for (; search->in_text < to; search->in_text++, search->in_file++)
		if (search->translated && file[search->in_file] == '\r' && file[search->in_file + 1] == '\n')
			search->in_file++;
	if (edited)
		g_string_append_len(edited, file + from, (gssize)(search->in_file - from));
}

/* The end of the current line. A lone CR counts only in a file without LF: elsewhere it is a progress bar's. */
static const char *current_ending(struct search *search)
{
	const GString *file = search->file;

	if (search->ending && search->in_file <= search->next_lf)
		return search->ending;
	const char *next = memchr(file->str + search->in_file, '\n', file->len - search->in_file);
	const char *lf = next ? next : memrchr(file->str, '\n', file->len);

	search->next_lf = next ? (size_t)(next - file->str) : file->len;
	if (lf)
		search->ending = lf > file->str && lf[-1] == '\r' ? "\r\n" : "\n";
	else
		search->ending = holds(span_of(file), '\r') ? "\r" : "\n";
	return search->ending;
}

static void insert(struct search *search, struct span new, GString *edited)
{
	for (size_t i = 0; i < new.length; i++) {
		if (search->translated && new.bytes[i] == '\n' && (i == 0 || new.bytes[i - 1] != '\r'))
			g_string_append(edited, current_ending(search));
		else
			g_string_append_c(edited, new.bytes[i]);
	}
}

/* What the old and the new text share at either end is left alone, and so keeps its own line ends. */
static GString *apply(struct search *search, const char *match, GError **error)
{
	struct span old = search->old, new = search->new;
	size_t shorter = MIN(old.length, new.length), head = 0, tail = 0;
	g_autoptr(GString) edited = g_string_sized_new(search->file->len + new.length);

	while (head < shorter && old.bytes[head] == new.bytes[head])
		head++;
	/* A CRLF that the new text spells out must not be parted. */
	size_t shared = holds(new, '\r') ? head : shorter;

	while (head + tail < shared && old.bytes[old.length - 1 - tail] == new.bytes[new.length - 1 - tail])
		tail++;
	for (; match && edited->len <= BOX_MAX_EDIT_BYTES; match = find_next(search, match)) {
		size_t start = match - search->text->str;

		advance(search, start + head, edited);
		insert(search, (struct span){ new.bytes + head, new.length - head - tail }, edited);
		advance(search, start + old.length - tail, NULL);
	}
	advance(search, search->text->len, edited);
	if (edited->len <= BOX_MAX_EDIT_BYTES)
		return g_steal_pointer(&edited);
	box_fail(error, BOX_TOO_LARGE, "change it with a command, such as sed",
		 "Edited file exceeds the %d-byte edit limit.", BOX_MAX_EDIT_BYTES);
	return NULL;
}

/* Such as "lines 3, 9 and later", for up to MAX_LISTED + 1 places in order. */
static char *list_lines(const char *at, const char *const *places, size_t count)
{
	g_autoptr(GString) lines = g_string_new(NULL);
	size_t line = 1, listed = 0, last_listed = 0;

	for (size_t i = 0; i < MIN(count, MAX_LISTED); i++) {
		for (; at < places[i]; at++)
			line += *at == '\n' || (*at == '\r' && at[1] != '\n');
		if (line != last_listed)
			g_string_append_printf(lines, "%s%zu", listed++ ? ", " : "", line);
		last_listed = line;
	}
	return g_strdup_printf("line%s %s%s", listed > 1 ? "s" : "", lines->str,
			       count > MAX_LISTED ? " and later" : "");
}

static void refuse_ambiguous(const struct search *search, const char *match, size_t count, GError **error)
{
	const char *places[MAX_LISTED] = { 0 };

	for (size_t i = 0; match && i < MAX_LISTED; match = find_next(search, match))
		places[i++] = match;
	g_autofree char *lines = list_lines(search->text->str, places, count);

	box_fail(error, BOX_AMBIGUOUS_MATCH,
		 "include more of the text around the one to change, or change all with replace_all (--all)",
		 "old_string matches %zu locations; they start on %s.", count, lines);
}

static void refuse_miss(const struct search *search, bool lossy, GError **error)
{
	const char *hint = "read the file, and copy the text exactly, with its spaces and tabs";
	size_t line;
	g_autofree char *passage = nearest_passage(span_of(search->text), search->old, &line);

	if (lossy)
		hint = "the file is not UTF-8 text: " CHARSET_HINT;
	if (!passage) {
		box_fail(error, BOX_NO_MATCH, hint, "old_string not found in file.");
		return;
	}
	/* Of a passage that was cut, the last line is not whole. */
	const char *cut = g_str_has_suffix(passage, NEAREST_CUT) ? strrchr(passage, '\n') : NULL;
	size_t whole = cut ? (size_t)(cut - passage) : strlen(passage);
	g_autofree char *differences = describe_differences((struct span){ passage, whole }, line, search->old);

	box_fail(error, BOX_NO_MATCH, hint, "old_string not found in file. %sThe nearest passage is at line %zu:\n%s",
		 differences, line, passage);
}

/* In GBK, Big5 and Shift JIS, a character's second byte can look like ASCII from "0" on. */
static bool may_split_character(const struct search *search, const char *match)
{
	for (; match; match = find_next(search, match))
		if (match > search->text->str && (match[-1] & 0x80) && *match >= '0' && !(*match & 0x80))
			return true;
	return false;
}

static GString *apply_if_safe(struct search *search, const char *first, const struct substitution *asked,
			      GError **error)
{
	if (!asked->lossy || charset_name(asked->charset) || !may_split_character(search, first))
		return apply(search, first, error);
	box_fail(error, BOX_BAD_ENCODING, CHARSET_HINT,
		 "%s is not UTF-8, and without a charset the match may start inside a character", asked->name);
	return NULL;
}

static GString *apply_loose_match(struct search *search, const struct loose_match *match, struct substitution *asked,
				  GError **error)
{
	g_autoptr(GString) new = restyle(span_of(search->text), match, search->old, search->new, BOX_MAX_EDIT_BYTES);
	struct search exact = *search;

	if (!new) {
		g_autofree char *line = list_lines(search->text->str, match->starts, 1);

		box_fail(error, BOX_NO_MATCH, "read the file, and give both texts in its indentation",
			 "old_string not found in file. It fits at %s with less indentation, but new_string cannot "
			 "lose as much.",
			 line);
		return NULL;
	}
	exact.old = match->passage;
	exact.new = span_of(new);
	exact.once = true;
	asked->count = 1;
	asked->overlooked = match->overlooked;
	return apply_if_safe(&exact, match->passage.bytes, asked, error);
}

static GString *search_loosely(struct search *search, struct substitution *asked, GError **error)
{
	g_auto(LooseMatch) match = { 0 };

	loose_find(span_of(search->text), search->old, search->new, &match);
	if (match.count == 1)
		return apply_loose_match(search, &match, asked, error);
	g_autofree char *lines = list_lines(search->text->str, match.starts, match.count);

	if (match.count == 0)
		refuse_miss(search, asked->lossy, error);
	else
		box_fail(error, BOX_AMBIGUOUS_MATCH,
			 "read those lines and copy one exactly, or include more of the text around it",
			 "old_string not found in file. But for spaces, quotes or indentation it matches on %s.",
			 lines);
	return NULL;
}

static GString *search_and_apply(struct search *search, struct substitution *asked, GError **error)
{
	const char *first = find(search->text, 0, search->old);

	asked->count = asked->overlooked = 0;
	for (const char *match = first; match; match = find_next(search, match))
		asked->count++;
	if (!first)
		return search_loosely(search, asked, error);
	if (asked->count == 1 || asked->all)
		return apply_if_safe(search, first, asked, error);
	refuse_ambiguous(search, first, asked->count, error);
	return NULL;
}

static GString *substitute_in_text(const GString *file, struct substitution *asked, GError **error)
{
	struct search search = { .file = file, .text = file, .old = asked->old, .new = asked->new };

	if (asked->old.length == 0 && file->len > 0) {
		box_fail(error, BOX_AMBIGUOUS_MATCH, "give the text to replace, or use write to replace or append",
			 "old_string matches %zu locations; it is empty.", file->len + 1);
		return NULL;
	}
	/* Whoever spells out a CR that is there means the very bytes, in the new text too. */
	bool spells_cr = holds(asked->old, '\r');

	if (spells_cr ? find(file, 0, asked->old) != NULL : !holds(span_of(file), '\r'))
		return search_and_apply(&search, asked, error);
	g_autoptr(GString) text = with_plain_ends(span_of(file));
	g_autoptr(GString) old = with_plain_ends(asked->old);
	g_autoptr(GString) new = spells_cr ? with_plain_ends(asked->new) : NULL;

	search.text = text;
	search.old = span_of(old);
	search.new = new ? span_of(new) : asked->new;
	search.translated = true;
	return search_and_apply(&search, asked, error);
}

/* read does not show a byte-order mark, so it is no part of the text unless the old text spells it out. */
static GString *substitute_after_mark(const GString *file, struct substitution *asked, GError **error)
{
	if (!starts_with_bom(file->str, file->len) || starts_with_bom(asked->old.bytes, asked->old.length))
		return substitute_in_text(file, asked, error);
	const GString after_mark = { .str = file->str + strlen(BOM), .len = file->len - strlen(BOM) };
	GString *edited = substitute_in_text(&after_mark, asked, error);

	return edited ? g_string_prepend(edited, BOM) : NULL;
}

/* Some sets have two codes for one character, and converting back would then change bytes outside the passage. */
static GString *decode_reversibly(const GString *file, struct charset *charset, const char *name, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GString) again = g_string_new(NULL);

	if (!charset_decode(charset, file->str, file->len, true, text))
		refuse_undecodable(name, charset, error);
	else if (!charset_encode(charset, text->str, text->len, true, again, NULL) || !g_string_equal(file, again))
		box_fail(error, BOX_BAD_ENCODING, "change it with a command, or write the whole file",
			 "converting %s from the charset %s and back would change other bytes", name,
			 charset_name(charset));
	else
		return g_steal_pointer(&text);
	return NULL;
}

static GString *substitute_converted(const GString *file, struct charset *charset, struct substitution *asked,
				     GError **error)
{
	g_autoptr(GString) text = decode_reversibly(file, charset, asked->name, error);
	g_autoptr(GString) edited = text ? substitute_after_mark(text, asked, error) : NULL;
	g_autoptr(GString) bytes = g_string_new(NULL);

	if (!edited || !charset_encode(charset, edited->str, edited->len, true, bytes, error))
		return NULL;
	return g_steal_pointer(&bytes);
}

GString *substitute(const GString *file, void *substitution, GError **error)
{
	struct substitution *asked = substitution;
	g_autoptr(Charset) marked = charset_open_marked(file->str, file->len);

	if (marked)
		return substitute_converted(file, marked, asked, error);
	enum text_kind kind = text_kind_of(file->str, file->len);

	if (!refuse_wide_text(file->str, file->len, asked->name, error) ||
	    !refuse_mixed_encodings(asked->name, kind, text_kind_of(asked->new.bytes, asked->new.length),
				    asked->charset, error))
		return NULL;
	if (!charset_is_utf8(asked->charset))
		return substitute_converted(file, asked->charset, asked, error);
	asked->lossy = kind == TEXT_OTHER;
	return substitute_after_mark(file, asked, error);
}
