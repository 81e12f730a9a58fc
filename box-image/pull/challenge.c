#include "box-image/pull/challenge.h"

#include <stdbool.h>

#define BLANKS " \t"

static char *take_until(const char **text, const char *ends)
{
	size_t length = strcspn(*text, ends);

	*text += length;
	return g_strndup(*text - length, length);
}

/* Registries leave URLs unquoted, so a bare value may hold more than the RFC's token does. */
static char *take_value(const char **text)
{
	if (**text != '"')
		return take_until(text, "," BLANKS);
	GString *value = g_string_new(NULL);
	const char *at = *text + 1;

	for (; *at && *at != '"'; at++) {
		at += at[0] == '\\' && at[1];
		g_string_append_c(value, *at);
	}
	*text = at + (*at == '"');
	return g_string_free(value, FALSE);
}

GHashTable *challenge_find(const char *header, const char *scheme)
{
	GHashTable *parameters = NULL;

	while (*(header += strspn(header, "," BLANKS))) {
		g_autofree char *word = take_until(&header, "=," BLANKS);

		header += strspn(header, BLANKS);
		bool is_scheme = *header != '=';

		if (is_scheme && parameters)
			break;
		if (is_scheme && g_ascii_strcasecmp(word, scheme) == 0)
			parameters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
		if (is_scheme)
			continue;
		header += 1 + strspn(header + 1, BLANKS);
		g_autofree char *value = take_value(&header);

		if (parameters)
			g_hash_table_insert(parameters, g_ascii_strdown(word, -1), g_steal_pointer(&value));
	}
	return parameters;
}
