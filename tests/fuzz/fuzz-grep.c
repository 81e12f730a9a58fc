/*
 * A line of options, a regular expression, and then text. grep's short cuts must find the line that the engine finds
 * when it is given one line at a time.
 */
#include "box-fs/search/engine.h"
#include "box-fs/search/matcher.h"
#include "box-fs/search/scan.h"
#include "tests/fuzz/fuzz.h"

static enum verdict find_plainly(const struct pattern *pattern, const char *text, const char **found)
{
	const struct engine *engine = pattern->posix ? &posix_engine : &perl_engine;
	g_autofree char *escaped = pattern->fixed_string ? g_regex_escape_string(pattern->text, -1) : NULL;
	void *compiled = engine->compile(escaped ? escaped : pattern->text, pattern, NULL);
	void *scratch = engine->new_scratch();
	enum verdict verdict = NO_MATCH;
	size_t at;

	/* It has compiled once, so a failure shows that the engine read memory that is not the pattern's. */
	g_assert_nonnull(compiled);
	for (; *text && verdict == NO_MATCH; text = strchr(text, '\n') + 1) {
		*found = text;
		verdict = engine->match(compiled, scratch, text, strcspn(text, "\n"), &at);
	}
	engine->free_scratch(scratch);
	engine->free(compiled);
	return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_auto(GStrv) lines = input_lines(data, size, 3);

	if (g_strv_length(lines) < 3)
		return 0;
	struct pattern pattern = {
		.text = lines[1],
		.ignore_case = strchr(lines[0], 'i'),
		.fixed_string = strchr(lines[0], 'F'),
		.whole_words = strchr(lines[0], 'w'),
		.posix = strchr(lines[0], 'E'),
	};
	struct regex *regex = regex_compile(&pattern, NULL);

	if (!regex)
		return 0;
	size_t length = strlen(lines[2]) + 1;
	g_autofree char *text = memcpy(g_malloc0(length + SCAN_PADDING), lines[2], length);
	struct matcher *matcher = matcher_new(regex);
	struct line line = { 0 };
	const char *expected = NULL;

	text[length - 1] = '\n';
	enum verdict quick = matcher_find(matcher, text, text + length, &line);
	enum verdict plain = find_plainly(&pattern, text, &expected);

	if (quick != GAVE_UP && plain != GAVE_UP) {
		g_assert_cmpint(quick, ==, plain);
		g_assert_true(quick == NO_MATCH || line.start == expected);
	}
	matcher_free(matcher);
	regex_free(regex);
	return 0;
}
