/* Turning other people's bytes into text that is safe to show. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Appends bytes as UTF-8, with U+FFFD for what is invalid. Returns whether nothing was replaced. */
bool box_append_utf8(GString *text, const char *bytes, size_t length);

/* A copy in which control characters and text-direction overrides are escaped, but for newline and tab. */
char *box_printable(const char *text);

/* The same with newline and tab escaped too, for one cell of a table. */
char *box_printable_line(const char *text);

/* The length of the UTF-8 byte order mark that the bytes start with, or 0. */
size_t box_bom_length(const char *bytes, size_t length);

/* Moves an offset back, or forward, to where a UTF-8 character starts. bytes[offset] must be readable. */
size_t box_utf8_floor(const char *bytes, size_t offset);
size_t box_utf8_ceil(const char *bytes, size_t offset, size_t length);

/* A time from g_get_real_time as 2026-01-02T03:04:05.123456Z. */
char *box_timestamp(gint64 microseconds);

/* Orders an array of strings by their bytes, for qsort and g_ptr_array_sort. */
int box_compare_strings(const void *a, const void *b);
