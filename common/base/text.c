#include "common/base/text.h"

bool box_append_utf8(GString *text, const char *bytes, size_t length)
{
	bool intact = true;

	/* GLib counts NUL as invalid, yet JSON can carry it: convert the runs between NULs. */
	while (length > 0) {
		size_t run = strnlen(bytes, length);
		g_autofree char *valid = g_utf8_make_valid(bytes, (gssize)run);

		intact = intact && strlen(valid) == run && memcmp(valid, bytes, run) == 0;
		g_string_append(text, valid);
		if (run < length)
			g_string_append_c(text, bytes[run++]);
		bytes += run;
		length -= run;
	}
	return intact;
}

static bool overrides_direction(gunichar c)
{
	return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

static char *escape_controls(const char *text, bool keep_layout)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *escaped = g_string_sized_new(strlen(valid));

	for (const char *p = valid; *p; p = g_utf8_next_char(p)) {
		gunichar c = g_utf8_get_char(p);

		if ((c == '\n' || c == '\t') && !keep_layout)
			g_string_append(escaped, c == '\n' ? "\\n" : "\\t");
		else if (c != '\n' && c != '\t' && (g_unichar_iscntrl(c) || overrides_direction(c)))
			g_string_append_printf(escaped, c < 0x100 ? "\\x%02x" : "\\u%04x", c);
		else
			g_string_append_unichar(escaped, c);
	}
	return g_string_free(escaped, FALSE);
}

char *box_printable(const char *text)
{
	return escape_controls(text, true);
}

char *box_printable_line(const char *text)
{
	return escape_controls(text, false);
}

size_t box_bom_length(const char *bytes, size_t length)
{
	return length >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

static bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

size_t box_utf8_floor(const char *bytes, size_t offset)
{
	for (int steps = 0; steps < 3 && offset > 0 && continues_character(bytes[offset]); steps++)
		offset--;
	return offset;
}

size_t box_utf8_ceil(const char *bytes, size_t offset, size_t length)
{
	for (int steps = 0; steps < 3 && offset < length && continues_character(bytes[offset]); steps++)
		offset++;
	return offset;
}

char *box_timestamp(gint64 microseconds)
{
	g_autoptr(GDateTime) whole_seconds = g_date_time_new_from_unix_utc(microseconds / G_USEC_PER_SEC);
	g_autoptr(GDateTime) time = g_date_time_add(whole_seconds, microseconds % G_USEC_PER_SEC);

	/* g_date_time_format would look up the locale's charset, and link Unicode's tables into every keeper. */
	return g_strdup_printf("%04d-%02d-%02dT%02d:%02d:%02d.%06dZ", g_date_time_get_year(time),
			       g_date_time_get_month(time), g_date_time_get_day_of_month(time),
			       g_date_time_get_hour(time), g_date_time_get_minute(time), g_date_time_get_second(time),
			       g_date_time_get_microsecond(time));
}

int box_compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}
