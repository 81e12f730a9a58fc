#include "box-checkpoint/store/record.h"

#include "box-checkpoint/store/object.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/base/token.h"

#include <errno.h>
#include <unistd.h>

enum {
	TIME_DIGITS = 18,
	MAX_RECORD = 16 << 20,
};

void record_free(struct record *record)
{
	if (!record)
		return;
	g_free(record->message);
	g_strfreev(record->excludes);
	g_free(record);
}

static char *name_of(const struct record *record)
{
	return g_strdup_printf("%0*" G_GINT64_FORMAT "-%s", TIME_DIGITS, record->time, record->id);
}

static bool is_record_name(const char *name)
{
	return strspn(name, "0123456789") == TIME_DIGITS && name[TIME_DIGITS] == '-' &&
	       strspn(name + TIME_DIGITS + 1, "0123456789abcdef") == RECORD_ID_LENGTH &&
	       !name[TIME_DIGITS + 1 + RECORD_ID_LENGTH];
}

static GPtrArray *sorted_names(struct store *store, GError **error)
{
	GPtrArray *names = box_list_directory(store->records);

	if (!names) {
		box_fail_errno(error, "cannot list %s/" STORE_RECORDS, store->path);
		return NULL;
	}
	for (guint i = names->len; i-- > 0;)
		if (!is_record_name(names->pdata[i]))
			g_ptr_array_remove_index_fast(names, i);
	g_ptr_array_sort(names, box_compare_strings);
	return names;
}

/* NULL if it has been deleted meanwhile. */
static struct record *read_record(struct store *store, const char *name)
{
	g_autoptr(GString) text = box_read_at(store->records, name, MAX_RECORD);

	if (!text && errno == ENOENT)
		return NULL;
	json_auto_t *fields = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;
	struct record *record = g_new0(struct record, 1);

	record->time = g_ascii_strtoll(name, NULL, 10);
	g_strlcpy(record->id, name + TIME_DIGITS + 1, sizeof(record->id));
	record->damaged = !hash_parse(box_json_string(fields, "root") ?: "", &record->root);
	if (record->damaged)
		json_object_clear(fields);
	record->automatic = box_json_bool(fields, "automatic");
	record->safety = box_json_bool(fields, "safety");
	record->message = g_strdup(box_json_string(fields, "message"));
	record->excludes = box_json_to_strv(json_object_get(fields, "excludes"));
	record->mode = box_json_int(fields, "mode");
	record->files = box_json_int(fields, "files");
	record->bytes = box_json_int(fields, "bytes");
	record->added_bytes = box_json_int(fields, "added_bytes");
	record->skipped = box_json_int(fields, "skipped");
	return record;
}

GPtrArray *record_list(struct store *store, GError **error)
{
	g_autoptr(GPtrArray) names = sorted_names(store, error);
	GPtrArray *records = names ? g_ptr_array_new_with_free_func((GDestroyNotify)record_free) : NULL;

	for (guint i = 0; names && i < names->len; i++) {
		struct record *record = read_record(store, names->pdata[i]);

		if (record)
			g_ptr_array_add(records, record);
	}
	return records;
}

struct record *record_latest(struct store *store)
{
	g_autoptr(GPtrArray) names = sorted_names(store, NULL);

	for (guint i = names ? names->len : 0; i-- > 0;) {
		g_autoptr(Record) record = read_record(store, names->pdata[i]);

		if (record && !record->damaged)
			return g_steal_pointer(&record);
	}
	return NULL;
}

static json_t *fields_of(const struct record *record)
{
	char root[HASH_TEXT_SIZE];

	return json_pack("{ss si sb sb so so sI sI sI sI}", "root", hash_format(&record->root, root), "mode",
			 (int)record->mode, "automatic", record->automatic, "safety", record->safety, "message",
			 box_json_text(record->message), "excludes", box_json_from_strv(record->excludes), "files",
			 (json_int_t)record->files, "bytes", (json_int_t)record->bytes, "added_bytes",
			 (json_int_t)record->added_bytes, "skipped", (json_int_t)record->skipped);
}

bool record_write(struct store *store, struct record *record, GError **error)
{
	record->added_bytes = store->staged_bytes;
	if (!object_commit(store, error))
		return false;
	g_autoptr(Record) latest = record_latest(store);
	g_autofree char *token = box_token_new();
	gint64 now = g_get_real_time();

	g_strlcpy(record->id, token, sizeof(record->id));
	/* The clock may have been set back. */
	record->time = latest ? MAX(now, latest->time + 1) : now;
	g_autofree char *name = name_of(record);
	json_auto_t *fields = fields_of(record);

	return store_put_json(store, store->records, name, fields, error);
}

bool record_delete(struct store *store, const struct record *record, GError **error)
{
	g_autofree char *name = name_of(record);

	return unlinkat(store->records, name, 0) == 0 || errno == ENOENT ||
	       box_fail_errno(error, "cannot remove the checkpoint %s", record->id);
}
