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

/* It is part of the result, since nobody reads the stderr of a save that a keeper has started. */
static char *tend(struct store *store, const struct scan *scan, bool thins)
{
	g_autoptr(GError) failure = NULL;

	if (thins && !thin_when_due(store, &failure))
		return g_strdup(failure->message);
	if (scan->reread || store_is_marked_damaged(store))
		return g_strdup(
			"damage was found in earlier checkpoints; `box checkpoint verify` names what is left of it");
	return NULL;
}

static void report(const struct record *record, const struct scan *scan, bool created, const char *warning,
		   bool as_json)
{
	if (as_json) {
		box_json_print_new(
			json_pack("{sb ss sb sI sI sI sO sO so*}", "ok", true, "id", record->id, "created", created,
				  "files", (json_int_t)record->files, "bytes", (json_int_t)record->bytes, "added_bytes",
				  (json_int_t)(created ? record->added_bytes : 0), "skipped", scan->skipped, "changing",
				  scan->changing, "warning", warning ? box_json_text(warning) : NULL));
		return;
	}
	warn_of_skipped(scan->skipped);
	for (size_t i = 0; i < json_array_size(scan->changing); i++)
		box_warn("saved as it was read while it changed: %s",
			 json_string_value(json_array_get(scan->changing, i)));
	if (warning)
		box_warn("%s", warning);
	puts(record->id);
}

static int run_save(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	struct scan_options options = { .excludes = exclude_flag };
	bool created = false;
	g_autoptr(Store) store = check_flags(error) ? store_open(flags, STORE_SHARED, error) : NULL;
	g_autoptr(Scan) scan = store ? scan_workspace(store, &options, error) : NULL;
	struct record label = { .message = message_flag, .automatic = automatic_flag, .excludes = exclude_flag };
	g_autoptr(Record) record = scan ? scan_save(store, scan, &label, &created, error) : NULL;
	g_autofree char *warning = record ? tend(store, scan, created && automatic_flag) : NULL;

	if (record)
		report(record, scan, created, warning, flags->json);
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
