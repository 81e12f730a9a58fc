#include "common/base/typo.h"

#include <glib.h>

enum {
	SHORTEST_MISSPELT = 3
};

static char *letters_of(const char *word)
{
	GString *letters = g_string_new(NULL);

	for (; *word; word++)
		if (!strchr(" -_", *word))
			g_string_append_c(letters, g_ascii_tolower(*word));
	return g_string_free(letters, FALSE);
}

bool box_is_same_word(const char *name, const char *typed)
{
	g_autofree char *right = letters_of(name), *given = letters_of(typed);

	return g_str_equal(right, given);
}

static bool is_within_one_edit(const char *a, const char *b)
{
	for (; *a && *a == *b; a++)
		b++;
	if (!*a || !*b)
		return strlen(a) + strlen(b) <= 1;
	return g_str_equal(a + 1, b) || g_str_equal(a, b + 1) || g_str_equal(a + 1, b + 1) ||
	       (a[0] == b[1] && a[1] == b[0] && g_str_equal(a + 2, b + 2));
}

bool box_is_typo(const char *name, const char *typed)
{
	g_autofree char *right = letters_of(name), *given = letters_of(typed);

	return strlen(right) < SHORTEST_MISSPELT ? g_str_equal(right, given) : is_within_one_edit(right, given);
}
