/* Looking through bytes 16 at a time with the compiler's vectors (SSE2, NEON), or 32 where there is AVX2. */
#pragma once

#include "box-fs/search/literals.h"

/* This many bytes after the end of the text must be readable. What they hold does not matter. */
enum {
	SCAN_PADDING = 128,
	PROBES = 3, /* for each literal */
};

typedef guint8 scan_vector __attribute__((vector_size(16)));

/* One byte of a literal: text[offset] | fold == value. */
struct probe {
	scan_vector value, fold;
	size_t offset;
};

struct scanner {
	struct literals literals;
	struct probe probes[LITERALS_MAX][PROBES];
	bool any_case, wide;
};

void scanner_init(struct scanner *scanner, const struct literals *literals, bool any_case);

/* Where the first of the literals starts, or NULL. */
const char *scanner_find(const struct scanner *scanner, const char *text, const char *end);

size_t count_newlines(const char *text, const char *end);
