#include "box-fs/edit/fold.h"

/* The text need not be UTF-8: a stray byte gives a value that is no character. */
static gunichar character_at(const char *at, const char *end)
{
	return *at & 0x80 ? g_utf8_get_char_validated(at, end - at) : (gunichar)*at;
}

static bool has_no_width(gunichar c)
{
	return c == 0x200b || c == 0x2060 || c == 0xfeff;
}

static bool is_blank(gunichar c)
{
	return c == ' ' || c == '\t' || c == 0xa0 || (c >= 0x2000 && c <= 0x200a) || c == 0x202f || c == 0x205f ||
	       c == 0x3000 || has_no_width(c);
}

const char *skip_blanks(const char *at, const char *end)
{
	while (at < end && is_blank(character_at(at, end)))
		at = g_utf8_next_char(at);
	return at;
}

const char *skip_blanks_back(const char *start, const char *at)
{
	for (int length = 1; length <= 3 && length <= at - start; length++) {
		if (is_blank(character_at(at - length, at)) && g_utf8_next_char(at - length) == at) {
			at -= length;
			length = 0;
		}
	}
	return at;
}

gint64 blanks_width(const char *start, const char *end, int tab_width)
{
	gint64 width = 0;

	for (const char *at = start; at < end; at = g_utf8_next_char(at))
		width += *at == '\t' ? tab_width - width % tab_width : !has_no_width(character_at(at, end));
	return width;
}

struct token token_at(const char *at, const char *end)
{
	gunichar c = character_at(at, end);
	struct token token = { at, at + 1, *at };

	if (is_blank(c))
		return (struct token){ at, skip_blanks(at, end), ' ' };
	if (c >= 0x2018 && c <= 0x201f)
		token = (struct token){ at, g_utf8_next_char(at), c < 0x201c ? '\'' : '"' };
	while (c != '\n' && token.end < end && has_no_width(character_at(token.end, end)))
		token.end = g_utf8_next_char(token.end);
	return token;
}

bool is_folded_away(struct token token, struct span text)
{
	return token.folded == ' ' && (token.start == text.bytes || token.start[-1] == '\n' ||
				       token.end == text.bytes + text.length || *token.end == '\n');
}

GString *fold(struct span text)
{
	GString *folded = g_string_sized_new(text.length);

	for (const char *at = text.bytes, *end = at + text.length; at < end;) {
		struct token token = token_at(at, end);

		if (!is_folded_away(token, text))
			g_string_append_c(folded, token.folded);
		at = token.end;
	}
	return folded;
}

GArray *split_lines(struct span text)
{
	GArray *lines = g_array_new(FALSE, FALSE, sizeof(struct line_parts));

	for (const char *at = text.bytes, *end = at + text.length;;) {
		const char *lf = memchr(at, '\n', end - at);
		struct line_parts line = { .start = at, .end = lf ? lf : end };

		line.trail = line.body = skip_blanks(at, line.end);
		for (at = line.body; at < line.end;) {
			struct token token = token_at(at, line.end);

			at = token.end;
			line.trail = token.folded == ' ' ? line.trail : at;
		}
		g_array_append_val(lines, line);
		if (!lf)
			return lines;
		at = lf + 1;
	}
}
