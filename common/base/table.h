/* Aligned columns for a terminal. */
#pragma once

#include <glib.h>

/* Prints rows (NULL-ended string vectors), with control characters escaped. */
void box_print_table(GPtrArray *rows);
