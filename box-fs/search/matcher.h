/* Finds the matching lines in a buffer. */
#pragma once

#include "box-fs/search/pattern.h"

/* Without its newline. */
struct line {
	const char *start, *end;
	size_t match_at; /* from `start`; only a Perl-style pattern sets it */
};

/* Shared between threads. */
struct regex *regex_compile(const struct pattern *pattern, GError **error);
void regex_free(struct regex *regex);

/* One thread's use of a regex. */
struct matcher *matcher_new(const struct regex *regex);
void matcher_free(struct matcher *matcher);

/* False if the bytes lack what every match holds. They need the same padding as below, but need not be lines. */
bool matcher_may_find(const struct matcher *matcher, const char *bytes, const char *end);

/*
 * The first line that matches, or that the engine gave up on. Every line of the text ends with a newline, and
 * SCAN_PADDING readable bytes follow.
 */
enum verdict matcher_find(struct matcher *matcher, const char *text, const char *end, struct line *line);
