#include "box-checkpoint/diff/style.h"

#include "common/base/spawn.h"
#include "common/base/text.h"

#include <stdio.h>
#include <unistd.h>

bool on_terminal(void)
{
	static int answer = -1;

	if (answer < 0)
		answer = isatty(STDOUT_FILENO);
	return answer;
}

void print_coloured(const char *colour, const char *format, ...)
{
	bool shown = colour && on_terminal() && !box_getenv("NO_COLOR") && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
	va_list values;

	va_start(values, format);
	g_autofree char *text = g_strdup_vprintf(format, values);

	va_end(values);
	if (shown && *text)
		printf("\033[%sm%s\033[m", colour, text);
	else
		fputs(text, stdout);
}

char *quote_path(const char *prefix, const char *path)
{
	g_autofree char *printable = box_printable_line(path);
	g_autofree char *escaped = g_strescape(path, NULL);

	if (g_str_equal(printable, path) && !strpbrk(path, "\"\\"))
		return g_strconcat(prefix, path, NULL);
	return g_strconcat("\"", prefix, escaped, "\"", NULL);
}

bool has_controls(const GString *text)
{
	for (const guchar *at = (const guchar *)text->str; *at; at++) {
		bool lays_out = *at == '\n' || *at == '\t' || *at == '\f' || (*at == '\r' && at[1] == '\n');

		if ((*at < ' ' && !lays_out) || (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0))
			return true;
	}
	return false;
}
