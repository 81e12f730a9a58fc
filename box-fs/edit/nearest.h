#pragma once

#include "box-fs/edit/span.h"

#define NEAREST_CUT "... [truncated]"

/*
 * The lines of `text` that are most like `wanted`, as UTF-8 of bounded length, and the number of the first; or NULL
 * if nothing is much like it. Lines end in LF. It costs one pass over the text, and a fixed amount more.
 */
char *nearest_passage(struct span text, struct span wanted, size_t *line);
