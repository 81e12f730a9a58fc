/* box fs grep */
#include "box-fs/commands.h"
#include "box-fs/search/grep.h"
#include "box-fs/search/listing.h"
#include "common/base/json.h"
#include "common/tools/tool.h"

static struct {
	gboolean ignore_case, fixed_string, posix, names, counts, whole_words, numbers;
	char *context, *fuzzy, *charset, **include;
} given;

struct printer {
	struct listing listing;
	const struct grep *grep;
	GString *last_path;
	guint64 last_line;
};

/* printf would cost more than finding the line did. */
static void append_number(GString *text, char before, guint64 number)
{
	char digits[24], *end = digits + sizeof(digits), *p = end;

	do
		*--p = (char)('0' + number % 10);
	while (number /= 10);
	*--p = before;
	g_string_append_len(text, p, end - p);
}

static void separate_groups(struct printer *printer, const char *path, guint64 line)
{
	if (printer->last_line && (line != printer->last_line + 1 || !g_str_equal(path, printer->last_path->str)))
		g_string_append(printer->listing.pending, "--\n");
	g_string_assign(printer->last_path, path);
	printer->last_line = line;
}

static bool print_text(struct printer *printer, const char *path, const struct finding *finding)
{
	struct listing *listing = &printer->listing;
	char separator = finding->kind == FOUND_CONTEXT ? '-' : ':';

	if (finding->kind == FOUND_BINARY) {
		bool go_on = listing_flush(listing);

		box_warn("%s: binary file matches", path);
		return go_on;
	}
	if (given.context && finding->kind != FOUND_COUNT)
		separate_groups(printer, path, finding->number);
	listing_append(listing, path, strlen(path));
	if (printer->grep->wanted != WANT_NAMES)
		append_number(listing->pending, separator, finding->number);
	if (printer->grep->wanted == WANT_LINES) {
		g_string_append_c(listing->pending, separator);
		listing_append(listing, finding->text, finding->length);
	}
	return listing_end_line(listing);
}

static json_t *describe(enum wanted wanted, const char *path, const struct finding *finding)
{
	json_t *item = json_pack("{so}", "file", box_json_text(path));

	if (finding->kind == FOUND_BINARY) {
		json_object_set_new(item, "binary", json_true());
	} else if (wanted == WANT_COUNTS) {
		json_object_set_new(item, "count", json_integer((json_int_t)finding->number));
	} else if (wanted == WANT_LINES) {
		json_object_set_new(item, "line", json_integer((json_int_t)finding->number));
		json_object_set_new(item, "content", box_json_bytes(finding->text, finding->length));
	}
	if (finding->kind == FOUND_CONTEXT)
		json_object_set_new(item, "context", json_true());
	return item;
}

/* Once is enough to say that a charset is wanted. */
static void note_undecoded(struct listing *listing, const char *path)
{
	if (!listing->as_json && !box_json_bool(listing->tail, "lossy")) {
		listing_flush(listing);
		box_warn("some text did not decode, first in %s: give its character set with --charset", path);
	}
	json_object_set_new(listing->tail, "lossy", json_true());
}

static bool print_finding(void *data, const char *full_path, const struct finding *finding)
{
	struct printer *printer = data;
	const char *path = listing_path(&printer->listing, full_path);

	if (finding->kind >= MISSED_LONG_LINE) {
		listing_problem(&printer->listing, grep_error(path, finding));
		return true;
	}
	if (finding->kind == FOUND_UNDECODED ||
	    (printer->listing.as_json && !g_utf8_validate_len(finding->text, finding->length, NULL)))
		note_undecoded(&printer->listing, path);
	if (finding->kind == FOUND_UNDECODED)
		return true;
	printer->listing.matched = true;
	if (printer->listing.as_json)
		return listing_add_json(&printer->listing, describe(printer->grep->wanted, path, finding));
	return print_text(printer, path, finding);
}

static bool read_flags(struct grep *grep, const char *pattern, GError **error)
{
	gint64 context = 0, errors = 0;

	if (given.fixed_string && given.posix)
		return box_fail(error, BOX_USAGE, NULL, "-F and -E contradict each other");
	if (given.names && given.counts)
		return box_fail(error, BOX_USAGE, NULL, "-l and -c contradict each other");
	if (given.context && (given.names || given.counts))
		return box_fail(error, BOX_USAGE, NULL, "--context needs lines, and %s prints none",
				given.names ? "-l" : "-c");
	if ((given.context && !box_parse_int("--context", given.context, 0, CONTEXT_MAX_LINES, &context, error)) ||
	    (given.fuzzy && !box_parse_int("--fuzzy", given.fuzzy, 0, PATTERN_MAX_ERRORS, &errors, error)))
		return false;
	grep->pattern = (struct pattern){ .text = pattern,
					  .ignore_case = given.ignore_case,
					  .fixed_string = given.fixed_string,
					  .whole_words = given.whole_words,
					  .posix = given.posix || given.fuzzy,
					  .errors = (int)errors };
	grep->context = (int)context;
	grep->charset = given.charset;
	if (given.names || given.counts)
		grep->wanted = given.names ? WANT_NAMES : WANT_COUNTS;
	return true;
}

static int run_grep(const struct box_flags *flags, char **arguments, GError **error)
{
	struct printer printer = { 0 };
	struct grep grep = { .found = print_finding, .data = &printer };
	g_autoptr(Glob) include = NULL;

	if (!read_flags(&grep, arguments[0], error) ||
	    (given.include && !(include = box_glob_parse((const char *const *)given.include, error))))
		return 0;
	g_autoptr(BoxSpec) spec = box_tool_spec(flags, error);
	g_autoptr(Walk) walk = spec ? listing_walk(spec, arguments[1], include, false, error) : NULL;
	g_autoptr(GString) last_path = g_string_new(NULL);

	if (!walk)
		return 0;
	printer.grep = &grep;
	printer.last_path = last_path;
	listing_begin(&printer.listing, arguments[1], flags->json);
	bool searched = grep_walk(&grep, walk, error) && walk_check_filter(walk, error);

	return listing_end(&printer.listing, walk, !searched);
}

static const GOptionEntry grep_options[] = {
	BOX_VALUES("include", 0, &given.include, "GLOB", "search only the files that match; may be repeated"),
	BOX_FLAG("ignore-case", 'i', &given.ignore_case, "match letters in either case"),
	BOX_FLAG("fixed-strings", 'F', &given.fixed_string, "the pattern is plain text"),
	BOX_FLAG("extended-regexp", 'E', &given.posix, "the pattern is a POSIX extended one, not Perl-style"),
	BOX_FLAG("word-regexp", 0, &given.whole_words, "match whole words only"),
	BOX_VALUE("fuzzy", 0, &given.fuzzy, "ERRORS", "allow this many added, missing or wrong characters"),
	BOX_FLAG("files-with-matches", 'l', &given.names, "print only the names of the files that match"),
	BOX_FLAG("count", 'c', &given.counts, "print the number of matching lines in each file that has any"),
	BOX_VALUE("context", 'C', &given.context, "N", "print N lines around each match"),
	BOX_VALUE("charset", 0, &given.charset, "NAME", "the files' character set, if it is not UTF-8"),
	BOX_FLAG("line-number", 'n', &given.numbers, "accepted as in grep; lines are always numbered"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command fs_grep_command = {
	.name = "fs grep",
	.arguments = "PATTERN [PATH]",
	.summary = "Print the lines of files that match a regular expression",
	.options = { grep_options, listing_options, box_session_options, box_workspace_options, box_profile_options },
	.min_arguments = 1,
	.max_arguments = 2,
	.failure_status = EXIT_TROUBLE,
	.run = run_grep,
};
