#include "box-checkpoint/cli/commands.h"
#include "box-checkpoint/store/record.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"

static json_t *summarise(const struct record *record)
{
	g_autofree char *time = box_timestamp(record->time);

	return json_pack("{ss ss so sb sb sb so sI sI sI}", "id", record->id, "created_at", time, "message",
			 box_json_text(record->message), "automatic", record->automatic, "safety", record->safety,
			 "damaged", record->damaged, "excludes", box_json_from_strv(record->excludes), "files",
			 (json_int_t)record->files, "bytes", (json_int_t)record->bytes, "skipped",
			 (json_int_t)record->skipped);
}

static void add_row(GPtrArray *rows, const struct record *record)
{
	g_autoptr(GDateTime) local = g_date_time_new_from_unix_local(record->time / G_USEC_PER_SEC);
	g_autofree char *time = local ? g_date_time_format(local, "%F %T") : NULL;
	g_autofree char *files = g_strdup_printf("%" G_GUINT64_FORMAT, record->files);
	g_autofree char *size = g_format_size(record->bytes);
	const char *kind = record->automatic ? "automatic" : record->safety ? "safety" : "named";

	BOX_TABLE_ADD(rows, record->id, time ?: "", record->damaged ? "damaged" : kind, files, size,
		      record->message ?: "");
}

static int run_list(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	g_autoptr(Store) store = store_open(flags, STORE_SHARED, error);
	g_autoptr(GPtrArray) records = store ? record_list(store, error) : NULL;
	g_autoptr(GPtrArray) rows = box_table_new();
	json_auto_t *summaries = json_array();

	if (!records)
		return 0;
	BOX_TABLE_ADD(rows, "ID", "SAVED", "KIND", "FILES", "SIZE", "MESSAGE");
	for (guint i = 0; i < records->len; i++)
		if (flags->json)
			json_array_append_new(summaries, summarise(records->pdata[i]));
		else
			add_row(rows, records->pdata[i]);
	if (flags->json)
		box_json_print_new(json_pack("{sb sO}", "ok", true, "checkpoints", summaries));
	else
		box_print_table(rows);
	return 0;
}

const struct box_command checkpoint_list_command = {
	.name = "checkpoint list",
	.summary = "List the workspace's checkpoints, oldest first",
	.options = { checkpoint_options },
	.run = run_list,
};
