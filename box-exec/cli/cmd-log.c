/* box log */
#include "box-exec/cli/commands.h"
#include "box-exec/cli/log-reader.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/config.h"
#include "common/skills/store.h"

#include <stdio.h>

static char **kind_flags, *since_flag, *last_flag;
static gboolean follow, failures_only;

static char **kinds, *since;
static const char *session, *tenant;
static size_t shown;

static bool has(const json_t *record, const char *key, const char *wanted)
{
	return !wanted || g_strcmp0(box_json_string(record, key), wanted) == 0;
}

static bool went_well(const json_t *record)
{
	return has(record, "outcome", "ok") || has(record, "outcome", "allowed") || has(record, "outcome", "started");
}

/* Times in the log are all of one width and one zone, so they compare as text. */
static bool matches(const json_t *record)
{
	return has(record, "session", session) && has(record, "tenant", tenant) &&
	       (!kinds || g_strv_contains((const char *const *)kinds, box_json_string(record, "kind"))) &&
	       (!since || strcmp(box_json_string(record, "time"), since) >= 0) && !(failures_only && went_well(record));
}

static void print_json(const json_t *record)
{
	/* In ASCII, since a terminal acts on some characters that JSON leaves as they are. */
	g_autofree char *text = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);

	if (follow)
		puts(text);
	else
		printf("%s%s", shown++ ? "," : "{\"records\":[", text);
}

/* Anything but one plain word is quoted, so that no value can pass for another field. */
static void append_field(GString *line, const json_t *record, const char *key, const char *label)
{
	const json_t *value = json_object_get(record, key);
	const char *text = json_string_value(value);

	if (!value || json_is_null(value) || json_is_false(value))
		return;
	bool is_word = box_json_is_text(value) && *text && !strpbrk(text, " \"=");
	g_autofree char *dumped = is_word ? NULL : box_json_dump(value);

	g_string_append_printf(line, " %s%s", label, is_word ? text : dumped);
}

static void print_text(const json_t *record)
{
	static const char *const fields[][2] = {
		{ "tenant", "tenant=" },
		{ "session", "session=" },
		{ "process", "process=" },
		{ "action", "" },
		{ "name", "" },
		{ "pattern", "pattern=" },
		{ "path", "" },
		{ "source", "source=" },
		{ "bytes", "bytes=" },
		{ "hidden", "hidden=" },
		{ "server", "server=" },
		{ "method", "" },
		{ "tool", "" },
		{ "host", "" },
		{ "port", "port=" },
		{ "host_address", "host_address=" },
		{ "host_port", "host_port=" },
		{ "workspace", "workspace=" },
		{ "profile", "profile=" },
		{ "checkpoint", "checkpoint=" },
		{ "exit_code", "exit=" },
		{ "limit_hit", "limit=" },
		{ "duration_ms", "ms=" },
		{ "cpu_ms", "cpu_ms=" },
		{ "peak_memory_bytes", "memory=" },
		{ "reason", "reason=" },
		{ "error", "error=" },
		{ "truncated", "truncated=" },
		{ "part", "part=" },
	};
	const char *outcome = box_json_string(record, "outcome"), *command = box_json_string(record, "command");
	g_autoptr(GString) line = g_string_new(NULL);

	g_string_printf(line, "%.19sZ %-7s %-7s", box_json_string(record, "time"), box_json_string(record, "kind"),
			outcome ? outcome : "");
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		append_field(line, record, fields[i][0], fields[i][1]);
	if (command)
		g_string_append_printf(line, " $ %s", command);
	g_autofree char *harmless = box_printable_line(line->str);

	puts(harmless);
}

static bool parse_kinds(GError **error)
{
	static const char *const known[] = { "command", "file", "skill", "mcp", "network", NULL };

	kinds = box_store_split_names(kind_flags);
	for (char **kind = kinds; kind && *kind; kind++)
		if (!g_strv_contains(known, *kind))
			return box_fail(error, BOX_USAGE, "the kinds are command, file, skill, mcp and network",
					"--kind: there is no kind \"%s\"", *kind);
	return true;
}

static GDateTime *parse_age(const char *text)
{
	static const char units[] = "smhd";
	static const int seconds[] = { 1, 60, 3600, 86400 };
	size_t digits = strspn(text, G_CSET_DIGITS);
	const char *unit = digits > 0 && digits < 10 && strlen(text) == digits + 1 ? strchr(units, text[digits]) : NULL;
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();

	return unit ? g_date_time_add_seconds(now, -g_ascii_strtod(text, NULL) * seconds[unit - units]) : NULL;
}

static GDateTime *parse_time(const char *text)
{
	g_autoptr(GTimeZone) zone = g_time_zone_new_local();
	g_autofree char *whole = g_strconcat(text, strpbrk(text, "Tt ") ? NULL : "T00:00:00", NULL);
	GDateTime *time = parse_age(text);

	return time ? time : g_date_time_new_from_iso8601(whole, zone);
}

static bool parse_since(GError **error)
{
	g_autoptr(GDateTime) time = parse_time(since_flag);

	if (!time)
		return box_fail(error, BOX_USAGE,
				"write an age such as 90s, 10m, 2h or 7d, or 2026-01-31[T12:00:00[Z]]",
				"--since: \"%s\" is not a time", since_flag);
	since = box_timestamp(MAX(g_date_time_to_unix(time), 0) * G_USEC_PER_SEC + g_date_time_get_microsecond(time));
	return true;
}

static int run_log(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	struct log_reader reader = { matches, flags->json ? print_json : print_text, -1, follow };

	session = flags->session;
	tenant = flags->tenant;
	if (!parse_kinds(error) || (since_flag && !parse_since(error)) ||
	    (last_flag && !box_parse_int("--last", last_flag, 0, G_MAXINT, &reader.last, error)))
		return 0;
	if (!box_config_bool("log.enabled"))
		box_warn("the log is turned off (box.log.enabled), so it may be incomplete");
	bool complete = log_read(&reader, error);

	if (!flags->json || follow || (!complete && !shown))
		return 0;
	/* The object has been begun, so a failure has to go into it. */
	json_auto_t *end = complete ? json_pack("{sb}", "ok", true) : box_error_to_json(*error);
	g_autofree char *text = box_json_dump(end);

	printf("%s],%s\n", shown ? "" : "{\"records\":[", text + 1);
	g_clear_error(error);
	return complete ? 0 : BOX_EXIT_FAILURE;
}

static const GOptionEntry log_options[] = {
	BOX_SHARED_VALUE("session", 's', session, "NAME", "only this session's lines ($BOX_SESSION)"),
	BOX_VALUES("kind", 0, &kind_flags, "A,B", "only these of command, file, skill, mcp and network"),
	BOX_VALUE("since", 0, &since_flag, "TIME", "only from this age or time on, such as 10m or 2026-01-31"),
	BOX_FLAG("failed", 0, &failures_only, "only what failed, was refused or was cut short"),
	BOX_VALUE("last", 'n', &last_flag, "N", "only the last N of those"),
	BOX_FLAG("follow", 'f', &follow, "go on to show new lines; with --json, one object a line"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command log_command = {
	.name = "log",
	.summary = "Show what was run, changed, called and reached",
	.options = { log_options },
	.run = run_log,
};
