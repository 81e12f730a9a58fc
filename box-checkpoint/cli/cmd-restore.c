#include "box-checkpoint/cli/commands.h"
#include "box-checkpoint/compare/choose.h"
#include "box-checkpoint/compare/compare.h"
#include "box-checkpoint/restore/apply.h"
#include "box-checkpoint/restore/opened.h"
#include "box-checkpoint/scan/scan.h"
#include "box-checkpoint/upkeep/thin.h"
#include "common/base/json.h"
#include "common/base/text.h"

#include <signal.h>
#include <stdio.h>

static gboolean dry_run;

static const GOptionEntry options[] = {
	BOX_FLAG("dry-run", 0, &dry_run, "only list what would change"),
	G_OPTION_ENTRY_NULL,
};

static void list_changes(const GPtrArray *steps, json_t *changes)
{
	for (guint i = 0; steps && i < steps->len; i++) {
		const struct step *step = steps->pdata[i];
		const char *change =
			difference_change(&(struct difference){ .before = step->now, .after = step->wanted });

		if (change && (step->done || dry_run))
			json_array_append_new(changes, change_to_json(step->path, change));
		list_changes(step->inside, changes);
	}
}

static void print_way_back(const struct store *store, const struct record *undo)
{
	g_autofree char *workspace = g_shell_quote(store->workspace_path);
	g_autofree char *tenant = store->tenant ? g_shell_quote(store->tenant) : NULL;
	g_autofree char *flags = g_strconcat("-w ", workspace, tenant ? " --tenant " : NULL, tenant, NULL);
	g_autofree char *shown = box_printable_line(flags);

	printf("To undo this: box checkpoint restore %s %s\n", undo->id, shown);
	fflush(stdout);
}

static void print_changes(const json_t *changes, const json_t *kept)
{
	const json_t *item;
	size_t i;

	json_array_foreach (changes, i, item) {
		g_autofree char *path = box_printable_line(box_json_string(item, "path"));

		printf("%-9s%s\n", box_json_string(item, "change"), path);
	}
	json_array_foreach (kept, i, item) {
		g_autofree char *path = box_printable_line(box_json_string(item, "path"));

		printf("%-9s%s (%s)\n", "left", path, box_json_string(item, "reason"));
	}
}

/* A restore that failed in part has still changed things, so its answer has them too, and the way back. */
static int report(const struct plan *plan, const char *id, const char *undo, bool json)
{
	json_auto_t *changes = json_array();
	const GPtrArray *failures = plan->failures;

	list_changes(plan->steps, changes);
	if (plan->mode)
		json_array_append_new(changes, change_to_json(".", "modified"));
	if (json) {
		json_t *result = failures->len ? box_error_to_json(failures->pdata[0]) : json_pack("{sb}", "ok", true);
		json_t *errors = json_array();

		for (guint i = 0; i < failures->len; i++)
			json_array_append_new(errors, box_json_text(((GError *)failures->pdata[i])->message));
		json_object_update_new(result, json_pack("{ss ss? sO sO so}", "id", id, "undo", undo, "changes",
							 changes, "skipped", plan->kept, "errors", errors));
		box_json_print_new(result);
	} else {
		print_changes(changes, plan->kept);
		if (!failures->len)
			printf("%s %s.\n", dry_run ? "Nothing was changed; this would restore" : "Restored", id);
		fflush(stdout);
		for (guint i = 0; i < failures->len; i++)
			box_print_error(failures->pdata[i]);
	}
	return failures->len ? BOX_EXIT_FAILURE : 0;
}

static int restore(struct store *store, const struct record *record, char **paths, bool json, GError **error)
{
	struct scan_options scanning = { record->excludes, .hash_only = dry_run };

	if (!dry_run)
		opened_close_abandoned(store);
	g_autoptr(Scan) now = scan_workspace(store, &scanning, error);
	g_autoptr(Plan) plan = now ? plan_restore(store, &now->root, &record->root, paths, error) : NULL;

	if (!plan)
		return 0;
	if (record->mode && record->mode != now->mode && (!*paths || g_strv_contains((const char *const *)paths, "")))
		plan->mode = record->mode;
	if (dry_run)
		return report(plan, record->id, NULL, json);
	g_autofree char *message = g_strconcat("before the restore of ", record->id, NULL);
	struct record label = { .message = message, .safety = true, .excludes = record->excludes };
	g_autoptr(Record) undo = scan_save(store, now, &label, NULL, error);

	if (!undo)
		return 0;
	/* First, in case the restore is cut off. A reader that has gone, such as head, must not cut it off. */
	signal(SIGPIPE, SIG_IGN);
	if (!json)
		print_way_back(store, undo);
	/* If part of the tree stays, it may have been built without the files that come back, which must look new. */
	bool is_whole = !*paths && !*record->excludes;
	g_autoptr(GError) failure = NULL;

	if (!apply_plan(store, plan, is_whole, error))
		return 0;
	if (!thin_when_due(store, &failure))
		box_warn("%s", failure->message);
	return report(plan, record->id, undo->id, json);
}

static int run_restore(const struct box_flags *flags, char **arguments, GError **error)
{
	char **typed = NULL;
	guint ids = 0;

	if (!split_arguments(arguments, 1, &ids, &typed, error))
		return 0;
	g_autoptr(Store) store = store_open(flags, STORE_SHARED, error);
	g_auto(GStrv) paths = store ? compare_paths(store, typed, error) : NULL;

	if (!paths)
		return 0;
	g_autoptr(Record) record = choose_record(store, ids ? arguments[0] : NULL, error);

	return record ? restore(store, record, paths, flags->json, error) : 0;
}

const struct box_command checkpoint_restore_command = {
	.name = "checkpoint restore",
	.arguments = "[ID] [-- PATH...]",
	.summary = "Save the present state, and put the workspace back as it was",
	.options = { options, checkpoint_options },
	.max_arguments = BOX_ANY_NUMBER,
	.keeps_separator = true,
	.run = run_restore,
};
