/* Telling a slip in a name from another name. */
#pragma once

#include <stdbool.h>

/* Whether the two differ only in letter case, spaces, hyphens and underscores, as filePath and file_path do. */
bool box_is_same_word(const char *name, const char *typed);

/* The same, or, in a name that is not short, but for one letter added, dropped, changed or swapped with the next. */
bool box_is_typo(const char *name, const char *typed);
