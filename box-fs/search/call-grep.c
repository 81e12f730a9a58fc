/* box call grep */
#include "box-fs/commands.h"
#include "box-fs/search/grep.h"
#include "box-fs/search/report.h"
#include "common/base/json.h"
#include "common/spec/host-path.h"
#include "common/tools/tool.h"

#define NARROW_HINT "there are more matches: narrow the pattern, the path or include to see them"

enum {
	MAX_MATCHES = 200,
	MAX_BINARY_FILES = 20,
	MAX_CHARACTERS = 500,
	DEADLINE_SEC = 30,
};

struct collector {
	struct report report;
	json_t *matches, *binary_files;
	json_int_t total;
	size_t bytes;
	char *undecoded; /* the first file with bytes that did not decode */
	bool cut_a_line, stopped;
};

static json_t *content_of(const struct finding *finding, bool *cut)
{
	size_t length = finding->length;

	while (length > 0 && g_ascii_isspace(finding->text[length - 1]))
		length--;
	/* Enough bytes for one character too many, so that a character split here is never shown. */
	g_autofree char *text = g_utf8_make_valid(finding->text, MIN(length, 4 * (MAX_CHARACTERS + 1)));

	*cut = g_utf8_strlen(text, -1) > MAX_CHARACTERS;
	if (!*cut)
		return json_string(text);
	return json_sprintf("%.*s... [truncated]", (int)(g_utf8_offset_to_pointer(text, MAX_CHARACTERS) - text), text);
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
	bool cut;
	json_auto_t *item = json_pack("{so sI so}", "file", box_json_text(path), "line", (json_int_t)finding->number,
				      "content", content_of(finding, &cut));

	if (finding->kind == FOUND_CONTEXT)
		json_object_set_new(item, "context", json_true());
	if (!add_within_bytes(collector, collector->matches, item))
		return false;
	collector->total += finding->kind == FOUND_MATCH;
	collector->cut_a_line |= cut;
	return g_utf8_validate_len(finding->text, finding->length, NULL) || note_undecoded(collector, path);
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
	if (finding->kind == FOUND_UNDECODED)
		return note_undecoded(collector, path);
	if (finding->kind < MISSED_LONG_LINE)
		return add_line(collector, path, finding);
	report_problem(&collector->report, finding->kind == MISSED_LONG_LINE ? "line" : "scan",
		       grep_error(path, finding));
	collector->stopped |= finding->kind >= MISSED_THE_REST;
	return true;
}

static void describe_undecoded(json_t *result, const char *path)
{
	const char *earlier = box_json_string(result, "hint");

	json_object_set_new(result, "lossy", json_true());
	json_object_set_new(result, "hint",
			    json_sprintf("%s%ssome text did not decode, first in %s: " CHARSET_HINT,
					 earlier ? earlier : "", earlier ? "; " : "", path));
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
		report_cut(&collector->report, "line", "long lines are cut: read the file at that line for the rest");
	report_end(&collector->report, result);
	if (collector->undecoded)
		describe_undecoded(result, collector->undecoded);
	return result;
}

static json_t *call_grep(const struct box_flags *flags G_GNUC_UNUSED, const struct box_spec *spec,
			 const json_t *arguments, GError **error)
{
	const char *given = box_json_string(arguments, "include");
	g_autofree char *only = given ? box_host_path_translate(spec, given) : NULL;
	g_autoptr(Glob) include = NULL;

	if (only && *only && !(include = glob_parse((const char *[]){ only, NULL }, error)))
		return NULL;
	g_autoptr(Walk) walk = report_walk(spec, arguments, include, false, error);

	if (!walk)
		return NULL;
	json_auto_t *matches = json_array();
	json_auto_t *binary_files = json_array();
	struct collector collector = { .matches = matches, .binary_files = binary_files, .bytes = strlen("[") };
	struct grep grep = { .pattern = { .text = box_json_string(arguments, "pattern"),
					  .ignore_case = box_json_bool(arguments, "ignore_case"),
					  .fixed_string = box_json_bool(arguments, "fixed_string") },
			     .charset = box_json_string(arguments, "charset"),
			     .context = (int)box_json_int(arguments, "context"),
			     .deadline_sec = DEADLINE_SEC,
			     .found = collect,
			     .data = &collector };

	report_begin(&collector.report);
	bool searched = grep_walk(&grep, walk, error);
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
