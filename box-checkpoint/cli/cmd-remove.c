#include "box-checkpoint/cli/commands.h"
#include "box-checkpoint/compare/choose.h"
#include "box-checkpoint/upkeep/gone.h"
#include "box-checkpoint/upkeep/thin.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/settings/setting.h"

#include <stdio.h>

static char *keep_text;
static gboolean remove_gone;

static json_t *describe(const struct garbage *garbage)
{
	return json_pack("{sb sO sI}", "ok", true, "removed", garbage->removed, "freed_bytes",
			 (json_int_t)garbage->freed_bytes);
}

static void print_garbage(const struct garbage *garbage)
{
	g_autofree char *size = g_format_size(garbage->freed_bytes);
	size_t count = json_array_size(garbage->removed);

	printf("removed %zu checkpoint%s, and freed %s\n", count, count == 1 ? "" : "s", size);
}

/* All or, if one is not there, none. */
static bool discard_all(struct store *store, char **ids, struct garbage *garbage, GError **error)
{
	g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);

	for (; *ids; ids++) {
		struct record *record = find_record(store, *ids, error);

		if (!record)
			return false;
		g_ptr_array_add(records, record);
	}
	for (guint i = 0; i < records->len; i++) {
		const struct record *record = records->pdata[i];

		if (!box_json_contains(garbage->removed, record->id) && !garbage_discard(store, record, garbage, error))
			return false;
	}
	return true;
}

static int run_remove(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autoptr(Store) store = store_open(flags, STORE_EXCLUSIVE, error);
	g_autoptr(GError) failure = NULL;
	json_auto_t *removed = json_array();
	struct garbage garbage = { .removed = removed };

	if (!store || !discard_all(store, arguments, &garbage, error))
		return 0;
	/* They are removed all the same, and damaged ones may be removed one at a time. */
	if (!garbage_collect(store, G_MAXUINT64, &garbage, &failure))
		box_warn("%s", failure->message);
	if (flags->json)
		box_json_print_new(describe(&garbage));
	else
		print_garbage(&garbage);
	return 0;
}

const struct box_command checkpoint_remove_command = {
	.name = "checkpoint remove",
	.arguments = "ID...",
	.summary = "Remove checkpoints, and the contents that no other needs",
	.options = { checkpoint_options },
	.min_arguments = 1,
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_remove,
};

static void print_workspaces(const json_t *workspaces, const char *news)
{
	for (size_t i = 0; i < json_array_size(workspaces); i++) {
		g_autofree char *path = box_printable_line(json_string_value(json_array_get(workspaces, i)));

		printf("%s is gone; %s\n", path, news);
	}
}

static void prune_gone(const struct box_flags *flags, GError **error)
{
	g_autofree char *tenant = NULL, *only = flags->workspace ? box_absolute_path(flags->workspace, NULL) : NULL;
	json_auto_t *gone = json_array();

	if (keep_text) {
		box_fail(error, BOX_USAGE, NULL, "--gone keeps no checkpoint, so it cannot be used with --keep");
		return;
	}
	if (!box_choose_tenant(flags->tenant, &tenant, error) || !gone_find(tenant, only, true, gone, error))
		return;
	if (only && !json_array_size(gone))
		box_fail(error, BOX_NOT_FOUND, "box checkpoint prune lists the workspaces that are gone",
			 "%s is still there, or has no checkpoints", only);
	else if (flags->json)
		box_json_print_new(json_pack("{sb sO}", "ok", true, "removed_workspaces", gone));
	else if (json_array_size(gone))
		print_workspaces(gone, "its checkpoints are removed");
	else
		puts("no workspace that has checkpoints is gone");
}

static void prune_workspace(const struct box_flags *flags, GError **error)
{
	gint64 keep = box_config_int("checkpoints.max_count");

	if (keep_text && !box_parse_int("--keep", keep_text, 0, G_MAXINT, &keep, error))
		return;
	g_autoptr(Store) store = store_open(flags, STORE_EXCLUSIVE, error);
	json_auto_t *removed = json_array(), *gone = json_array();
	struct garbage garbage = { .removed = removed };

	if (!store || !thin_now(store, (guint)keep, &garbage, error) ||
	    !gone_find(store->tenant, NULL, false, gone, error))
		return;
	if (flags->json) {
		json_t *reply = describe(&garbage);

		json_object_set(reply, "gone_workspaces", gone);
		box_json_print_new(reply);
		return;
	}
	print_garbage(&garbage);
	if (keep_text)
		puts("named checkpoints stay until box checkpoint remove is given their ids");
	print_workspaces(gone, "box checkpoint prune --gone removes its checkpoints");
}

static int run_prune(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	(remove_gone ? prune_gone : prune_workspace)(flags, error);
	return 0;
}

static const GOptionEntry prune_options[] = {
	BOX_VALUE("keep", 0, &keep_text, "N", "keep only the newest N automatic checkpoints"),
	BOX_FLAG("gone", 0, &remove_gone, "remove the checkpoints of workspaces that no longer exist"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command checkpoint_prune_command = {
	.name = "checkpoint prune",
	.summary = "Remove old automatic checkpoints, and the contents that none needs",
	.options = { prune_options, checkpoint_options },
	.run = run_prune,
};
