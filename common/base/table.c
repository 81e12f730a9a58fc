#include "common/base/table.h"

#include "common/base/text.h"

#include <stdio.h>

/* One long cell sticks out, instead of pushing its whole column across the screen. */
enum {
	MAX_ALIGNED_WIDTH = 48
};

GPtrArray *box_table_new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
}

static guint display_width(const char *text)
{
	guint width = 0;

	for (; *text; text = g_utf8_next_char(text)) {
		gunichar c = g_utf8_get_char(text);

		width += g_unichar_iszerowidth(c) ? 0 : g_unichar_iswide(c) ? 2 : 1;
	}
	return width;
}

static void widen_columns(GArray *widths, char **row)
{
	g_array_set_size(widths, MAX(widths->len, g_strv_length(row)));
	for (guint column = 0; row[column]; column++) {
		g_autofree char *cell = box_printable_line(row[column]);
		guint width = display_width(cell), *widest = &g_array_index(widths, guint, column);

		if (width <= MAX_ALIGNED_WIDTH)
			*widest = MAX(*widest, width);
	}
}

static void print_row(const GArray *widths, char **row)
{
	g_autoptr(GString) line = g_string_new(NULL);

	for (guint column = 0; row[column]; column++) {
		g_autofree char *cell = box_printable_line(row[column]);
		guint width = display_width(cell), widest = g_array_index(widths, guint, column);

		g_string_append_printf(line, "%s%*s", cell, (int)(MAX(widest, width) - width) + 2, "");
	}
	puts(g_strchomp(line->str));
}

void box_print_table(GPtrArray *rows)
{
	g_autoptr(GArray) widths = g_array_new(FALSE, TRUE, sizeof(guint));

	for (guint i = 0; i < rows->len; i++)
		widen_columns(widths, rows->pdata[i]);
	for (guint i = 0; i < rows->len; i++)
		print_row(widths, rows->pdata[i]);
}
