#include "box-fs/search/answer.h"
#include "common/base/json.h"
#include "common/base/text.h"

#define MAX_ENTRIES 100000

enum {
	MAX_PROBLEMS = 5,
	MAX_PROBLEM_BYTES = 600,
};

struct walk *answer_walk(const struct box_spec *spec, const json_t *arguments, const struct glob *filter,
			 bool directory_only, GError **error)
{
	const char *path = box_json_string(arguments, "path");
	struct walk_options options = { .path = path && *path ? path : "/workspace",
					.filter = filter,
					.skip = SKIP_NAMES,
					.max_entries = MAX_ENTRIES,
					.directory_only = directory_only };

	return walk_open(spec, &options, error);
}

void answer_begin(struct answer *answer)
{
	*answer = (struct answer){ .problems = json_array(), .hint = g_string_new(NULL) };
}

void answer_cut(struct answer *answer, const char *reason, const char *hint)
{
	if (!answer->truncated_by)
		answer->truncated_by = reason;
	if (!strstr(answer->hint->str, hint))
		g_string_append_printf(answer->hint, "%s%s", answer->hint->len ? "; " : "", hint);
}

void answer_problem(struct answer *answer, const char *reason, GError *problem)
{
	const char *hint = box_error_hint(problem), *message = problem->message;
	size_t length = strlen(message);

	answer_cut(answer, reason, "not everything was searched: see \"problems\"");
	if (hint)
		answer_cut(answer, reason, hint);
	/* The cause follows the path, so a long message keeps its end. The last problem may be what ended the search.
	 */
	if (length > MAX_PROBLEM_BYTES)
		message += box_utf8_ceil(message, length - MAX_PROBLEM_BYTES, length);
	if (json_array_size(answer->problems) == MAX_PROBLEMS)
		json_array_remove(answer->problems, MAX_PROBLEMS - 1);
	json_array_append_new(answer->problems, box_json_text(message));
	g_error_free(problem);
}

void answer_note_end_of_walk(struct answer *answer, const struct walk *walk)
{
	if (walk_was_cut(walk))
		answer_cut(
			answer, "scan",
			"only the first " G_STRINGIFY(MAX_ENTRIES) " names were looked at: set path to a subdirectory");
}

json_t *answer_end(struct answer *answer, json_t *result)
{
	json_object_set_new(result, "truncated", json_boolean(answer->truncated_by));
	json_object_set_new(result, "truncated_by", box_json_text(answer->truncated_by));
	if (answer->truncated_by)
		json_object_set_new(result, "hint", box_json_text(answer->hint->str));
	if (json_array_size(answer->problems) > 0)
		json_object_set(result, "problems", answer->problems);
	json_decref(answer->problems);
	g_string_free(answer->hint, TRUE);
	return result;
}
