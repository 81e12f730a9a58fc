/* box call glob */
#include "box-fs/commands.h"
#include "box-fs/search/report.h"
#include "box-fs/search/scope.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/tools/tool.h"

#include <fcntl.h>
#include <sys/stat.h>

#define NARROW_HINT "only the newest matches are shown: narrow the pattern or the path to see the others"

enum {
	MAX_MATCHES = 100
};

struct match {
	struct timespec modified;
	char *path;
};

static void clear_match(void *match)
{
	g_free(((struct match *)match)->path);
}

static bool comes_before(const struct timespec *modified, const char *path, const struct match *other)
{
	if (modified->tv_sec != other->modified.tv_sec)
		return modified->tv_sec > other->modified.tv_sec;
	if (modified->tv_nsec != other->modified.tv_nsec)
		return modified->tv_nsec > other->modified.tv_nsec;
	return strcmp(path, other->path) > 0;
}

/* An entry whose time cannot be read counts as the oldest. */
static void keep_if_new(GArray *newest, const struct walk *walk, const char *path)
{
	BOX_AUTO_FD int fd = walk_open_entry(walk_start(walk), path, O_PATH);
	struct stat st;
	struct match match = { .modified = fd >= 0 && fstat(fd, &st) == 0 ? st.st_mtim : (struct timespec){ 0 } };
	guint place = newest->len;

	while (place > 0 && comes_before(&match.modified, path, &g_array_index(newest, struct match, place - 1)))
		place--;
	match.path = g_strdup(path);
	g_array_insert_val(newest, place, match);
	g_array_set_size(newest, MIN(newest->len, MAX_MATCHES));
}

static json_t *describe(const GArray *newest, json_int_t total, struct report *report)
{
	g_autoptr(GString) preview = g_string_new(NULL);
	json_t *matches = json_array();

	for (guint i = 0; i < newest->len; i++) {
		json_auto_t *path = box_json_text(g_array_index(newest, struct match, i).path);

		if (preview->len + (i > 0) + json_string_length(path) > REPORT_MAX_BYTES) {
			report_cut(report, "bytes", NARROW_HINT);
			break;
		}
		g_string_append_printf(preview, "%s%s", i > 0 ? "\n" : "", json_string_value(path));
		json_array_append(matches, path);
	}
	if (total > MAX_MATCHES)
		report_cut(report, "matches", NARROW_HINT);
	return json_pack("{sb so ss sI}", "ok", true, "matches", matches, "preview", preview->str, "total", total);
}

static json_t *call_glob(const struct box_flags *flags G_GNUC_UNUSED, const struct box_spec *spec,
			 const json_t *arguments, GError **error)
{
	g_auto(Scope) scope =
		scope_choose(spec, box_json_string(arguments, "path"), box_json_string(arguments, "pattern"));
	g_autoptr(Glob) glob = box_glob_parse((const char *[]){ scope.glob, NULL }, error);
	g_autoptr(Walk) walk = glob ? report_walk(spec, arguments, scope.path, glob, true, error) : NULL;
	g_autoptr(GArray) newest = g_array_new(FALSE, FALSE, sizeof(struct match));
	struct report report;
	json_int_t total = 0;

	if (!walk)
		return NULL;
	g_array_set_clear_func(newest, clear_match);
	report_begin(&report);
	for (struct walk_entry entry; walk_next(walk, &entry); total += !entry.failure) {
		if (entry.failure)
			report_problem(&report, "scan", walk_error(entry.path.full, entry.failure));
		else
			keep_if_new(newest, walk, entry.path.full);
	}
	report_note_end_of_walk(&report, walk);
	if (total == 0)
		report_note_skipped(&report, walk);
	if (total == 0 && scope.glob[0] == '/' && !box_path_beneath(scope.glob, BOX_WORKSPACE))
		report_hint(&report,
			    "the leading / stood for the directory in path: only commands see the whole sandbox");
	json_auto_t *result = report_end(&report, describe(newest, total, &report));

	return walk_check_filter(walk, error) ? json_incref(result) : NULL;
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "glob", call_glob, error);
}

const struct box_command call_glob_command = BOX_TOOL_COMMAND("glob", "Find files by name, for an agent", run_call);
