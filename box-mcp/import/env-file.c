#include "box-mcp/import/env-file.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <fcntl.h>

enum {
	MAX_BYTES = 1 << 20
};

/* The text after "=", without its quotes or a comment; NULL if a quote is not closed, or more follows it. */
static json_t *value_of(char *text)
{
	char *start = text + strspn(text, " \t");

	if (*start != '"' && *start != '\'') {
		for (char *at = text; *at; at++)
			if (g_ascii_isspace(*at) && at[1] == '#')
				at[1] = '\0';
		return json_string(g_strstrip(text));
	}
	char *end = strchr(start + 1, *start);

	if (!end || (*g_strchug(end + 1) && end[1] != '#'))
		return NULL;
	g_autoptr(GString) value = g_string_new_len(start + 1, end - start - 1);

	if (*start == '"')
		g_string_replace(value, "\\n", "\n", 0);
	return json_string(value->str);
}

static bool take_line(char *line, json_t *env)
{
	char *equals = strchr(line, '=');

	if (!*line || *line == '#')
		return true;
	if (!equals)
		return false;
	*equals = '\0';
	char *key = g_strstrip(g_str_has_prefix(line, "export ") ? line + strlen("export ") : line);

	return json_object_set_new(env, key, value_of(equals + 1)) == 0;
}

bool env_file_read(const char *path, json_t *env, GError **error)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, MAX_BYTES);

	if (!text)
		return box_fail_errno(error, "cannot read its envFile, %s", path);
	if (!g_utf8_validate_len(text->str, text->len, NULL))
		return box_fail(error, BOX_BAD_ENCODING, "save it as UTF-8", "its envFile, %s, is not UTF-8", path);
	g_auto(GStrv) lines = g_strsplit(text->str + box_bom_length(text->str, text->len), "\n", -1);

	for (int i = 0; lines[i]; i++)
		if (!take_line(g_strstrip(lines[i]), env))
			return box_fail(error, BOX_BAD_CONFIG, "write each as KEY=VALUE, on one line",
					"line %d of its envFile, %s, does not set a variable", i + 1, path);
	return true;
}
