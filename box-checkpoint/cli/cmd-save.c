#include "box-checkpoint/cli/commands.h"
#include "box-checkpoint/scan/scan.h"
#include "box-checkpoint/upkeep/thin.h"
#include "common/base/json.h"

#include <stdio.h>

enum {
	MAX_WARNINGS = 10
};

static char *message_flag, **exclude_flag;
static gboolean automatic_flag;

/* A record is JSON, which would keep other bytes than were given. */
static bool check_text(const char *flag, const char *text, GError **error)
{
	return !text || g_utf8_validate(text, -1, NULL) ||
	       box_fail(error, BOX_USAGE, NULL, "the value of %s is not UTF-8", flag);
}

static bool check_flags(GError **error)
{
	for (char **pattern = exclude_flag; pattern && *pattern; pattern++)
		if (!check_text("--exclude", *pattern, error))
			return false;
	return check_text("--message", message_flag, error);
}

static void warn_of_skipped(const json_t *skipped)
{
	size_t count = json_array_size(skipped);

	for (size_t i = 0; i < MIN(count, MAX_WARNINGS); i++)
		box_warn("not saved (%s): %s", box_json_string(json_array_get(skipped, i), "reason"),
			 box_json_string(json_array_get(skipped, i), "path"));
	if (count > MAX_WARNINGS)
		box_warn("%zu more were not saved; --json lists them all", count - MAX_WARNINGS);
}

static void report(const struct record *record, const struct scan *scan, bool created, bool as_json)
{
	if (as_json) {
		box_json_print_new(json_pack("{sb ss sb sI sI sI sO}", "ok", true, "id", record->id, "created", created,
					     "files", (json_int_t)record->files, "bytes", (json_int_t)record->bytes,
					     "added_bytes", (json_int_t)(created ? record->added_bytes : 0), "skipped",
					     scan->skipped));
		return;
	}
	warn_of_skipped(scan->skipped);
	puts(record->id);
}

static int run_save(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	struct scan_options options = { .excludes = exclude_flag };
	bool created = false;
	g_autoptr(Store) store = check_flags(error) ? store_open(flags, STORE_SHARED, error) : NULL;
	g_autoptr(Scan) scan = store ? scan_workspace(store, &options, error) : NULL;
	g_autoptr(Record) record =
		scan ? scan_save(store, scan, &options, message_flag, automatic_flag, &created, error) : NULL;

	if (record)
		report(record, scan, created, flags->json);
	if (record && created && automatic_flag)
		thin_when_due(store);
	return 0;
}

static const GOptionEntry save_options[] = {
	BOX_VALUE("message", 'm', &message_flag, "TEXT", "what the list says of it"),
	BOX_VALUES("exclude", 0, &exclude_flag, "GLOB", "leave out what matches; a restore leaves that alone"),
	BOX_FLAG("automatic", 0, &automatic_flag, "add nothing if nothing has changed, and let it be thinned out"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command checkpoint_save_command = {
	.name = "checkpoint save",
	.summary = "Record the workspace as it is",
	.options = { save_options, checkpoint_options },
	.run = run_save,
};
