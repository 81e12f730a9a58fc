/* Aligned columns for a terminal. */
#pragma once

#include <glib.h>

/* Its rows are NULL-ended string vectors. */
GPtrArray *box_table_new(void);
#define BOX_TABLE_ADD(rows, ...) g_ptr_array_add(rows, g_strdupv((char **)(const char *[]){ __VA_ARGS__, NULL }))

/* Prints the rows, with control characters escaped. */
void box_print_table(GPtrArray *rows);
