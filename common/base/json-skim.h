/*
 * A JSON text of any length, with all that is nested in its top-level members left out, as in {"result":{},"id":1}.
 * It finds the id of a message that is too long to keep, or not worth parsing, even if the id comes last.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Starts as zeros. */
struct box_json_skim {
	char text[4096];
	size_t length, depth;
	bool in_string, escaped, overflowed;
};

void box_json_skim_add(struct box_json_skim *skim, const char *bytes, size_t length);

/* NULL if the skim is not JSON, or is itself too long. */
json_t *box_json_skim_parse(const struct box_json_skim *skim);
