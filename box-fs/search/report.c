#include "box-fs/search/report.h"
#include "common/base/json.h"
#include "common/base/text.h"

enum {
	MAX_PATHS = 100000,
	MAX_PROBLEMS = 5,
	MAX_PROBLEM_BYTES = 600,
};

struct walk *report_walk(const struct box_spec *spec, const json_t *arguments, const char *path,
			 const struct glob *filter, bool directory_only, GError **error)
{
	struct walk_options options = { .path = path && *path ? path : "/workspace",
					.filter = filter,
					.skip = box_json_bool(arguments, "no_skip") ? SKIP_NOTHING : SKIP_NAMES,
					.max_matches = MAX_PATHS,
					.deadline_sec = REPORT_DEADLINE_SEC,
					.directory_only = directory_only };

	return walk_open(spec, &options, error);
}

void report_begin(struct report *report)
{
	*report = (struct report){ .problems = json_array(), .hint = g_string_new(NULL) };
}

void report_hint(struct report *report, const char *hint)
{
	if (!strstr(report->hint->str, hint))
		g_string_append_printf(report->hint, "%s%s", report->hint->len ? "; " : "", hint);
}

void report_cut(struct report *report, const char *reason, const char *hint)
{
	if (!report->truncated_by)
		report->truncated_by = reason;
	report_hint(report, hint);
}

void report_problem(struct report *report, const char *reason, GError *problem)
{
	const char *hint = box_error_hint(problem), *message = problem->message;
	size_t length = strlen(message);

	report_cut(report, reason, "not everything was searched: see \"problems\"");
	if (hint)
		report_cut(report, reason, hint);
	/* The cause follows the path, so a long message keeps its end. The last problem may be what ended the search.
	 */
	if (length > MAX_PROBLEM_BYTES)
		message += box_utf8_ceil(message, length - MAX_PROBLEM_BYTES, length);
	if (json_array_size(report->problems) == MAX_PROBLEMS)
		json_array_remove(report->problems, MAX_PROBLEMS - 1);
	json_array_append_new(report->problems, box_json_text(message));
	g_error_free(problem);
}

void report_note_end_of_walk(struct report *report, const struct walk *walk)
{
	if (walk_was_cut(walk))
		report_cut(report, "scan",
			   "there were too many paths to go through: set path to a subdirectory, or narrow the glob");
}

void report_note_skipped(struct report *report, const struct walk *walk)
{
	g_autofree char *skipped = walk_describe_skipped(walk, "no_skip");

	if (skipped)
		report_hint(report, skipped);
}

json_t *report_end(struct report *report, json_t *result)
{
	json_object_set_new(result, "truncated", json_boolean(report->truncated_by));
	json_object_set_new(result, "truncated_by", box_json_text(report->truncated_by));
	if (report->hint->len > 0)
		json_object_set_new(result, "hint", box_json_text(report->hint->str));
	if (json_array_size(report->problems) > 0)
		json_object_set(result, "problems", report->problems);
	json_decref(report->problems);
	g_string_free(report->hint, TRUE);
	return result;
}
