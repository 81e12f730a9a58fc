#pragma once

#include "box-fs/edit/span.h"

/*
 * A sentence and an LF for each of the first few lines in which a passage, which starts on `line`, differs from what
 * was wanted. What cannot be seen, or told from its like, is spelt out. The result is UTF-8 of bounded length.
 */
char *describe_differences(struct span passage, size_t line, struct span wanted);
