/* box call grep */
#include "box-fs/commands.h"
#include "box-fs/search/grep.h"
#include "box-fs/search/report.h"
#include "box-fs/search/scope.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/tools/tool.h"

#define NARROW_HINT "there are more matches: narrow the pattern, the path or include to see them"

enum {
	MAX_MATCHES = 200,
	MAX_BINARY_FILES = 20,
	MAX_CHARACTERS = 500,
	CHARACTERS_BEFORE = 100, /* a match that is far into its line */
};

struct collector {
	struct report report;
	json_t *matches, *binary_files;
	json_int_t total;
	size_t bytes;
	char *undecoded; /* the first file with bytes that did not decode */
	bool cut_a_line, stopped;
};

/* Adds "content", and returns whether it is cut. A match in a line that is cut gets its "column" too. */
static bool add_content(json_t *item, const struct finding *finding)
{
	g_autoptr(GString) text = g_string_new(NULL);
	size_t length = finding->length;

	while (length > 0 && g_ascii_isspace(finding->text[length - 1]))
		length--;
	size_t at = MIN(finding->match_at, length);

	box_append_utf8(text, finding->text, at);
	glong before = g_utf8_strlen(text->str, -1);

	/* Enough bytes for one character too many, so that a character split here is never shown. */
	box_append_utf8(text, finding->text + at, MIN(length - at, 4 * (MAX_CHARACTERS + 1)));
	glong count = g_utf8_strlen(text->str, -1);
	bool cut = count > MAX_CHARACTERS;
	glong first = cut && before > MAX_CHARACTERS / 2 ? before - CHARACTERS_BEFORE : 0;
	g_autofree char *shown = g_utf8_substring(text->str, first, MIN(count, first + MAX_CHARACTERS));

	json_object_set_new(item, "content",
			    json_sprintf("%s%s%s", first > 0 ? "[truncated] ..." : "", shown,
					 count > first + MAX_CHARACTERS ? "... [truncated]" : ""));
	if (cut && finding->kind == FOUND_MATCH)
		json_object_set_new(item, "column", json_integer(before + 1 + (json_int_t)(finding->match_at - at)));
	return cut;
}

/* Whatever was missed before, a cap that ends the search is the reason to name. */
static bool stop_at_cap(struct collector *collector, const char *reason)
{
	report_cut(&collector->report, reason, NARROW_HINT);
	collector->report.truncated_by = reason;
	collector->stopped = true;
	return false;
}

static bool add_within_bytes(struct collector *collector, json_t *list, json_t *item)
{
	g_autofree char *text = box_json_dump(item);

	collector->bytes += strlen(text) + strlen(",");
	if (collector->bytes > REPORT_MAX_BYTES)
		return stop_at_cap(collector, "bytes");
	json_array_append(list, item);
	return true;
}

static bool note_undecoded(struct collector *collector, const char *path)
{
	if (!collector->undecoded)
		collector->undecoded = g_utf8_make_valid(path, -1);
	return true;
}

static bool add_line(struct collector *collector, const char *path, const struct finding *finding)
{
	if (finding->kind == FOUND_MATCH && collector->total == MAX_MATCHES)
		return stop_at_cap(collector, "matches");
	json_auto_t *item = json_pack("{so sI}", "file", box_json_text(path), "line", (json_int_t)finding->number);
	bool cut = add_content(item, finding);

	if (finding->kind == FOUND_CONTEXT)
		json_object_set_new(item, "context", json_true());
	if (!add_within_bytes(collector, collector->matches, item))
		return false;
	collector->total += finding->kind == FOUND_MATCH;
	collector->cut_a_line |= cut;
	return g_utf8_validate_len(finding->text, finding->length, NULL) || note_undecoded(collector, path);
}

static bool add_file(struct collector *collector, const char *path)
{
	json_auto_t *item = json_pack("{so}", "file", box_json_text(path));

	if (collector->total == MAX_MATCHES)
		return stop_at_cap(collector, "matches");
	if (!add_within_bytes(collector, collector->matches, item))
		return false;
	collector->total++;
	return true;
}

static bool add_binary_file(struct collector *collector, const char *path)
{
	json_auto_t *name = box_json_text(path);

	if (json_array_size(collector->binary_files) < MAX_BINARY_FILES)
		return add_within_bytes(collector, collector->binary_files, name);
	report_cut(&collector->report, "matches", "more binary files match: narrow the path or include to see them");
	return true;
}

static bool collect(void *data, const char *path, const struct finding *finding)
{
	struct collector *collector = data;

	if (finding->kind == FOUND_BINARY)
		return add_binary_file(collector, path);
	if (finding->kind == FOUND_COUNT)
		return add_file(collector, path);
	if (finding->kind == FOUND_UNDECODED)
		return note_undecoded(collector, path);
	if (finding->kind < MISSED_LONG_LINE)
		return add_line(collector, path, finding);
	report_problem(&collector->report, finding->kind == MISSED_LONG_LINE ? "line" : "scan",
		       grep_error(path, finding));
	collector->stopped |= finding->kind >= MISSED_THE_REST;
	return true;
}

static void describe_undecoded(struct report *report, json_t *result, const char *path)
{
	g_autofree char *hint = g_strdup_printf("some text did not decode, first in %s: " CHARSET_HINT, path);

	json_object_set_new(result, "lossy", json_true());
	report_hint(report, hint);
}

static json_t *describe(struct collector *collector, const struct walk *walk)
{
	json_t *result = json_pack("{sb sO sI}", "ok", true, "matches", collector->matches, "total", collector->total);

	if (json_array_size(collector->binary_files) > 0)
		json_object_set(result, "binary_files", collector->binary_files);
	/* The walk runs ahead of the search, so its end matters only if the search got there. */
	if (!collector->stopped)
		report_note_end_of_walk(&collector->report, walk);
	if (collector->cut_a_line)
		report_cut(&collector->report, "line",
			   "long lines are cut: read the file at that line and column for the rest");
	if (collector->total == 0 && json_array_size(collector->binary_files) == 0)
		report_note_skipped(&collector->report, walk);
	if (collector->undecoded)
		describe_undecoded(&collector->report, result, collector->undecoded);
	return report_end(&collector->report, result);
}

static json_t *call_grep(const struct box_flags *flags G_GNUC_UNUSED, const struct box_spec *spec,
			 const json_t *arguments, GError **error)
{
	g_auto(Scope) scope =
		scope_choose(spec, box_json_string(arguments, "path"), box_json_string(arguments, "include"));
	g_autoptr(Glob) include = NULL;
	bool files_only = box_json_bool(arguments, "files_only");

	if (files_only && box_json_int(arguments, "context") > 0) {
		box_fail(error, BOX_BAD_ARGUMENT, "leave one of them out",
			 "context needs lines, and files_only gives none");
		return NULL;
	}
	if (scope.glob && *scope.glob && !(include = box_glob_parse((const char *[]){ scope.glob, NULL }, error)))
		return NULL;
	g_autoptr(Walk) walk = report_walk(spec, arguments, scope.path, include, false, error);

	if (!walk)
		return NULL;
	json_auto_t *matches = json_array();
	json_auto_t *binary_files = json_array();
	struct collector collector = { .matches = matches, .binary_files = binary_files, .bytes = strlen("[") };
	struct grep grep = { .pattern = { .text = box_json_string(arguments, "pattern"),
					  .ignore_case = box_json_bool(arguments, "ignore_case"),
					  .fixed_string = box_json_bool(arguments, "fixed_string") },
			     .charset = box_json_string(arguments, "charset"),
			     .wanted = files_only ? WANT_NAMES : WANT_LINES,
			     .context = (int)box_json_int(arguments, "context"),
			     .deadline_sec = REPORT_DEADLINE_SEC,
			     .found = collect,
			     .data = &collector };

	report_begin(&collector.report);
	bool searched = grep_walk(&grep, walk, error) && walk_check_filter(walk, error);
	json_auto_t *result = describe(&collector, walk);

	g_free(collector.undecoded);
	return searched ? json_incref(result) : NULL;
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "grep", call_grep, error);
}

const struct box_command call_grep_command =
	BOX_TOOL_COMMAND("grep", "Search the text of files, for an agent", run_call);
