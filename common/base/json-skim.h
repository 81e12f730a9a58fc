/* What can be told of a JSON text without parsing it. The text need not be valid, and may come in any pieces. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts as zeros. */
struct box_json_scanner {
	size_t values; /* roughly */
	ptrdiff_t depth;
	bool in_string, escaped;
};

void box_json_scan(struct box_json_scanner *scanner, const char *bytes, size_t length);
bool box_json_is_closed(const struct box_json_scanner *scanner);

/* Parsed, each value takes up to 300 bytes, so the length of a stranger's text does not bound its cost. */
size_t box_json_count_values(const char *text, size_t length);

/*
 * A text of any length, with all that is nested in its top-level members left out, as in {"result":{},"id":1}. It finds
 * the id of a message that is too long to keep, or not worth parsing, even if the id comes last. Starts as zeros.
 */
struct box_json_skim {
	struct box_json_scanner scanner;
	char text[4096];
	size_t length;
	bool overflowed;
};

void box_json_skim_add(struct box_json_skim *skim, const char *bytes, size_t length);

/* NULL if the skim is not JSON, or is itself too long. */
json_t *box_json_skim_parse(const struct box_json_skim *skim);
