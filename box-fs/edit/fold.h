/* Text as a model sees it: one kind of space, one of each quote, and nothing at the edges of a line. */
#pragma once

#include "box-fs/edit/span.h"

#include <glib.h>
#include <stdbool.h>

/* A run of blanks, a quote or any other one byte, with the zero-width spaces that follow it. */
struct token {
	const char *start, *end;
	char folded; /* a space for blanks, and ' or " for a quote */
};

/* Leading blanks run from `start` to `body`, and trailing ones from `trail` to `end`. A blank line has only leading. */
struct line_parts {
	const char *start, *body, *trail, *end;
};

struct token token_at(const char *at, const char *end);

/* Where the blanks that start at `at` end, and where those that end at `at` start. */
const char *skip_blanks(const char *at, const char *end);
const char *skip_blanks_back(const char *start, const char *at);

/* The columns that some blanks fill. */
gint64 blanks_width(const char *start, const char *end, int tab_width);

/* Whether a token of the text is left out of its folded form, being blanks at the edge of a line. */
bool is_folded_away(struct token token, struct span text);
GString *fold(struct span text);

/* An array of struct line_parts, with one more than the text has LFs. */
GArray *split_lines(struct span text);

static inline bool same_bytes(const char *a, const char *a_end, const char *b, const char *b_end)
{
	return a_end - a == b_end - b && memcmp(a, b, a_end - a) == 0;
}
