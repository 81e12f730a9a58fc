#include "box-fs/suggest.h"

#include <glib.h>
#include <stdbool.h>
#include <tre/tre.h>

enum {
	MOST_EDITS = 2
};

/* TRE matches anywhere in a text. Brackets that cost more than MOST_EDITS to lose make it pay for the ends too. */
static char *bracket(const char *word)
{
	return g_strdup_printf("<<<%.64s>>>", word);
}

/* The edits that make `name` of `word`, or more than `limit`. */
static int distance(const char *name, const char *word, int limit)
{
	g_autofree char *pattern = bracket(name), *text = bracket(word);
	regamatch_t match = { 0 };
	regaparams_t costs;
	regex_t compiled;

	if (tre_regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE) != REG_OK)
		return limit + 1;
	tre_regaparams_default(&costs);
	costs.max_cost = limit;
	bool found = tre_regaexec(&compiled, text, &match, costs, 0) == REG_OK;

	tre_regfree(&compiled);
	return found ? match.cost : limit + 1;
}

int suggest_name(const char *word, char *const *names)
{
	int nearest = 0;

	for (int i = 0, limit = MOST_EDITS; names[i] && limit >= 0; i++) {
		int edits = distance(names[i], word, limit);

		/* Two edits make a name as short as "fs" of anything. */
		if (edits <= limit && (size_t)edits < strlen(names[i])) {
			nearest = i + 1;
			limit = edits - 1;
		}
	}
	return nearest;
}
