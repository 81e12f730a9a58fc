#include "box-checkpoint/cli/commands.h"
#include "box-checkpoint/compare/choose.h"
#include "box-checkpoint/compare/compare.h"
#include "box-checkpoint/diff/patch.h"
#include "box-checkpoint/diff/stat.h"
#include "box-checkpoint/diff/style.h"
#include "box-checkpoint/scan/scan.h"
#include "common/base/json.h"

static gboolean stat_flag, name_status_flag;

static const GOptionEntry options[] = {
	BOX_FLAG("stat", 0, &stat_flag, "count the changed lines of each file"),
	BOX_FLAG("name-status", 0, &name_status_flag, "only list what was added, modified or deleted"),
	G_OPTION_ENTRY_NULL,
};

struct report {
	struct store *store;
	json_t *changes, *skipped; /* with --json */
	GArray *rows;              /* with --stat */
	GError *too_large;         /* is held back, so that the rest of the patch is printed */
};

static char *describe(const struct entry *entry)
{
	if (!entry || entry->kind == ENTRY_LINK)
		return g_strdup(entry ? "symlink" : "nothing");
	const char *kind = entry->kind == ENTRY_FILE ? "file" : entry->kind == ENTRY_FIFO ? "FIFO" : "directory";

	return g_strdup_printf("%s %o", kind, entry->mode);
}

static bool git_knows(const struct entry *entry, const struct entry *other)
{
	if (!entry || entry->kind != ENTRY_FILE)
		return !entry || entry->kind == ENTRY_LINK;
	return !other || other->mode == entry->mode || entry->mode == 0644 || entry->mode == 0755;
}

/* What a patch has no words for is a comment, which `git apply` passes over. */
static void print_comment(const char *path, const char *text)
{
	g_autofree char *name = quote_path("", path);

	printf("# %s: %s\n", name, text);
}

static bool show_change(struct report *report, const struct difference *difference, GError **error)
{
	struct version before = version_of(report->store, difference->before);
	struct version after = version_of(report->store, difference->after);
	g_autoptr(GError) failure = NULL;

	if (!git_knows(difference->before, difference->after) || !git_knows(difference->after, difference->before)) {
		g_autofree char *was = describe(difference->before), *is = describe(difference->after);
		g_autofree char *text = g_strconcat(was, " -> ", is, NULL);

		print_comment(difference->path, text);
	}
	if (before.mode == after.mode &&
	    (!before.mode || (S_ISREG(before.mode) && hash_equal(&before.entry->hash, &after.entry->hash))))
		return true;
	if (report->rows)
		return stat_add(report->rows, difference->path, &before, &after, error);
	if (print_patch(difference->path, &before, &after, &failure))
		return true;
	if (!box_error_is(failure, BOX_TOO_LARGE)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	if (report->too_large)
		box_warn("%s", report->too_large->message);
	g_clear_error(&report->too_large);
	report->too_large = g_steal_pointer(&failure);
	return true;
}

static bool list_change(struct report *report, const struct difference *difference, const char *change, GError **error)
{
	if (!report->changes) {
		g_autofree char *name = quote_path("", difference->path);

		printf("%-9s%s\n", change, name);
		return true;
	}
	struct version before = version_of(report->store, difference->before);
	struct version after = version_of(report->store, difference->after);
	json_t *item = change_to_json(difference->path, change);

	json_array_append_new(report->changes, item);
	return !stat_flag || stat_to_json(item, &before, &after, error);
}

/* Whether either side is not recorded. What the user has excluded goes without saying. */
static bool report_unrecorded(struct report *report, const struct difference *difference)
{
	const struct entry *entry =
		difference->after && entry_skip_reason(difference->after) ? difference->after : difference->before;
	const char *reason = entry ? entry_skip_reason(entry) : NULL;

	if (!reason || entry->kind == ENTRY_EXCLUDED)
		return reason != NULL;
	g_autofree char *name = quote_path("", difference->path);

	if (report->skipped)
		json_array_append_new(report->skipped,
				      json_pack("{so ss}", "path", box_json_text(difference->path), "reason", reason));
	else
		box_warn("%s is not compared: %s", name, reason);
	return true;
}

static enum compare_step visit(void *user, const struct difference *difference, GError **error)
{
	struct report *report = user;
	const char *change = difference_change(difference);

	if (ferror(stdout) || report_unrecorded(report, difference))
		return COMPARE_SKIP;
	if (report->changes || name_status_flag)
		return !change || list_change(report, difference, change, error) ? COMPARE_ENTER : COMPARE_FAILED;
	/* git refuses the whole of a patch that reaches into a repository's own files. */
	if (g_ascii_strcasecmp(difference->name, ".git") == 0 && !difference->on_the_way) {
		print_comment(difference->path, "differs; --name-status lists how");
		return COMPARE_SKIP;
	}
	return !change || show_change(report, difference, error) ? COMPARE_ENTER : COMPARE_FAILED;
}

static bool report_differences(struct store *store, char *const *paths, const struct hash *before,
			       const struct hash *after, bool json, GError **error)
{
	json_auto_t *changes = json ? json_array() : NULL, *skipped = json ? json_array() : NULL;
	g_autoptr(GArray) rows = stat_flag && !json ? stat_new() : NULL;
	struct report report = { store, changes, skipped, rows, NULL };
	struct comparison comparison = { .store = store, .paths = paths, .visit = visit, .user = &report };
	bool compared = compare_trees(&comparison, before, after, error);
	g_autoptr(GError) too_large = report.too_large;

	if (!compared)
		return false;
	if (rows)
		stat_print(rows);
	if (json)
		box_json_print_new(json_pack("{sb sO sO}", "ok", true, "changes", changes, "skipped", skipped));
	if (ferror(stdout))
		putchar('\n'); /* so that the last flush finds the cause again */
	if (too_large)
		g_propagate_error(error, g_steal_pointer(&too_large));
	return !*error;
}

static int run_diff(const struct box_flags *flags, char **arguments, GError **error)
{
	char **typed = NULL;
	guint ids = 0;

	if (stat_flag && name_status_flag)
		return box_fail(error, BOX_USAGE, NULL, "--stat and --name-status cannot be used together");
	if (!split_arguments(arguments, 2, &ids, &typed, error))
		return 0;
	g_autoptr(Store) store = store_open(flags, STORE_SHARED, error);
	g_auto(GStrv) paths = store ? compare_paths(store, typed, error) : NULL;
	g_autoptr(Record) from = paths ? choose_record(store, ids ? arguments[0] : NULL, error) : NULL;

	if (!from)
		return 0;
	struct scan_options scanning = { from->excludes, .hash_only = name_status_flag || (flags->json && !stat_flag) };
	g_autoptr(Record) to = ids == 2 ? choose_record(store, arguments[1], error) : NULL;
	g_autoptr(Scan) now = ids == 2 ? NULL : scan_workspace(store, &scanning, error);

	if (to || now)
		report_differences(store, paths, &from->root, to ? &to->root : &now->root, flags->json, error);
	return 0;
}

const struct box_command checkpoint_diff_command = {
	.name = "checkpoint diff",
	.arguments = "[ID [ID]] [-- PATH...]",
	.summary = "Show what has changed since a checkpoint, or between two",
	.options = { options, checkpoint_options },
	.max_arguments = BOX_ANY_NUMBER,
	.keeps_separator = true,
	.run = run_diff,
};
