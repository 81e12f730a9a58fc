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

/*
 * The first line that matches, or that the engine gave up on. Every line of the text ends with a newline, and
 * SCAN_PADDING readable bytes follow.
 */
enum verdict matcher_find(struct matcher *matcher, const char *text, const char *end, struct line *line);
