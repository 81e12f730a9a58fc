#include "box-fs/search/matcher.h"
#include "box-fs/search/engine.h"
#include "box-fs/search/scan.h"

struct regex {
	const struct engine *engine;
	void *compiled;
	struct scanner scanner;
	bool whole_buffers;
};

struct matcher {
	const struct regex *regex;
	void *scratch;
	bool whole_buffers;
};

static bool check_pattern(const char *text, GError **error)
{
	if (!g_utf8_validate(text, -1, NULL))
		return box_fail(error, BOX_BAD_PATTERN, NULL, "the pattern is not UTF-8");
	if (g_utf8_strlen(text, -1) > PATTERN_MAX_CHARACTERS)
		return box_fail(error, BOX_TOO_LARGE, "use a shorter pattern",
				"the pattern is too long: the limit is %d characters", PATTERN_MAX_CHARACTERS);
	if (strchr(text, '\n'))
		return box_fail(error, BOX_BAD_PATTERN, "search for one of its lines, or join them with |",
				"the pattern holds a newline, but a match never spans lines");
	return true;
}

struct regex *regex_compile(const struct pattern *pattern, GError **error)
{
	if (!check_pattern(pattern->text, error))
		return NULL;
	const struct engine *engine = pattern->posix ? &posix_engine : &perl_engine;
	/* What GLib escapes is special in both syntaxes. */
	g_autofree char *text =
		pattern->fixed_string ? g_regex_escape_string(pattern->text, -1) : g_strdup(pattern->text);
	void *compiled = engine->compile(text, pattern, error);
	struct pattern_facts facts = { 0 };

	if (!compiled)
		return NULL;
	struct regex *regex = g_new(struct regex, 1);

	if (pattern->errors == 0)
		study_pattern(text, engine->posix, pattern->ignore_case, &facts);
	regex->engine = engine;
	regex->compiled = compiled;
	regex->whole_buffers = facts.within_lines && facts.required.count == 0 && engine->takes_many_lines(compiled);
	scanner_init(&regex->scanner, &facts.required, facts.any_case);
	return regex;
}

void regex_free(struct regex *regex)
{
	regex->engine->free(regex->compiled);
	g_free(regex);
}

struct matcher *matcher_new(const struct regex *regex)
{
	struct matcher *matcher = g_new(struct matcher, 1);

	*matcher = (struct matcher){ regex, regex->engine->new_scratch(), regex->whole_buffers };
	return matcher;
}

void matcher_free(struct matcher *matcher)
{
	matcher->regex->engine->free_scratch(matcher->scratch);
	g_free(matcher);
}

static struct line line_around(const char *text, const char *place, const char *end)
{
	const char *before = memrchr(text, '\n', place - text);
	const char *start = before ? before + 1 : text;

	return (struct line){ start, memchr(place, '\n', end - place), place - start };
}

static enum verdict run_engine(struct matcher *matcher, const char *text, const char *end, size_t *at)
{
	return matcher->regex->engine->match(matcher->regex->compiled, matcher->scratch, text, end - text, at);
}

bool matcher_may_find(const struct matcher *matcher, const char *bytes, const char *end)
{
	const struct scanner *scanner = &matcher->regex->scanner;

	return scanner->literals.count == 0 || scanner_find(scanner, bytes, end);
}

enum verdict matcher_find(struct matcher *matcher, const char *text, const char *end, struct line *line)
{
	const struct scanner *scanner = &matcher->regex->scanner;
	size_t at = 0;

	if (matcher->whole_buffers && text < end) {
		enum verdict verdict = run_engine(matcher, text, end - 1, &at);

		if (verdict == MATCH)
			*line = line_around(text, text + at, end);
		if (verdict != GAVE_UP)
			return verdict;
		/* Only line by line can the one at fault be named and passed over. */
		matcher->whole_buffers = false;
	}
	for (; text < end; text = line->end + 1) {
		const char *place = scanner->literals.count > 0 ? scanner_find(scanner, text, end) : text;

		if (!place)
			break;
		*line = line_around(text, place, end);
		enum verdict verdict = run_engine(matcher, line->start, line->end, &at);

		line->match_at = at;
		if (verdict != NO_MATCH)
			return verdict;
	}
	return NO_MATCH;
}
