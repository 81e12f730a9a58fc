#include "box-mcp/servers/mask.h"

#include <glib.h>
#include <stdbool.h>

#define SECRET_NAME "[\\w-]*(?:key|token|secret|passw|auth|credential)[\\w-]*"

enum {
	/* Masking a value such as "1" or "on" would only garble the log. */
	SHORTEST_SECRET = 4,
};

/* Each line of a value counts by itself, since a log has lines. */
static void mark_secret(const char *line, const char *value, char *marks)
{
	g_auto(GStrv) pieces = g_strsplit_set(value, "\r\n", -1);

	for (char **piece = pieces; *piece; piece++) {
		size_t length = strlen(*piece);

		for (const char *at = line; length >= SHORTEST_SECRET && (at = strstr(at, *piece)); at += length)
			memset(marks + (at - line), true, length);
	}
}

/* A server that repeats a token leaves out the scheme before it, such as "Bearer". */
static void mark_header(const char *line, const char *value, char *marks)
{
	const char *space = strchr(value, ' ');

	mark_secret(line, value, marks);
	if (space)
		mark_secret(line, space + strspn(space, " "), marks);
}

/* All are marked before any is replaced, because one secret may hold another. */
char *mask_secrets(const json_t *server, const char *line)
{
	g_autofree char *marks = g_malloc0(strlen(line) + 1);
	GString *masked = g_string_new(NULL);
	const char *key;
	json_t *value;

	json_object_foreach (json_object_get(server, "env"), key, value)
		if (json_is_string(value))
			mark_secret(line, json_string_value(value), marks);
	json_object_foreach (json_object_get(server, "headers"), key, value)
		mark_header(line, json_string_value(value) ?: "", marks);
	for (size_t i = 0; line[i]; i++) {
		if (!marks[i])
			g_string_append_c(masked, line[i]);
		else if (!marks[i + 1])
			g_string_append(masked, "***");
	}
	return g_string_free(masked, FALSE);
}

/* Servers are often given a token as an argument, or a password in a URL. */
char *mask_argument(const json_t *server, const char *before, const char *word)
{
	g_autoptr(GRegex) within = g_regex_new(
		"://\\K[^/\\s]+(?=@)|(?<![\\w-])" SECRET_NAME "\"?(?:=|:(?!//) ?|\":)\\K.+", G_REGEX_CASELESS, 0, NULL);
	g_autofree char *masked = mask_secrets(server, word);

	if (*word != '-' && g_regex_match_simple("^-" SECRET_NAME "$", before, G_REGEX_CASELESS, 0))
		return g_strdup("***");
	return g_regex_replace_literal(within, masked, -1, 0, "***", 0, NULL);
}
