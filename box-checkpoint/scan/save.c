#include "box-checkpoint/scan/scan.h"

#include "box-checkpoint/store/object.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"

static char **copy_patterns(char *const *patterns)
{
	return patterns ? g_strdupv((char **)patterns) : g_new0(char *, 1);
}

static struct record *copy_record(const struct record *record)
{
	struct record *copy = g_memdup2(record, sizeof(*record));

	copy->message = g_strdup(record->message);
	copy->excludes = copy_patterns(record->excludes);
	return copy;
}

/* If this fails, as on a full disk, some files are only read again. */
static void keep_stamps(struct store *store, const struct scan *scan)
{
	char root[HASH_TEXT_SIZE];
	json_auto_t *stamps = json_pack("{ss ss}", "id", scan->latest->id, "root", hash_format(&scan->root, root));

	if (object_commit(store, NULL))
		store_put_json(store, store->root, STORE_STAMPS, stamps, NULL);
}

struct hash scan_known_root(struct store *store, const struct record *latest)
{
	g_autoptr(GString) text = box_read_at(store->root, STORE_STAMPS, 4096);
	json_auto_t *stamps = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;
	struct hash root = latest->root;

	if (g_strcmp0(box_json_string(stamps, "id"), latest->id) == 0)
		hash_parse(box_json_string(stamps, "root") ?: "", &root);
	return root;
}

struct record *scan_save(struct store *store, const struct scan *scan, const struct record *label, bool *created,
			 GError **error)
{
	g_autoptr(Record) record = copy_record(label);
	g_auto(BoxRights) rights = { 0 };
	/* A restore without an id passes over a safety save, so that cannot stand for an action's checkpoint. */
	bool repeats = label->automatic && !scan->changed && !scan->latest->safety &&
		       g_strv_equal((const char *const *)record->excludes, (const char *const *)scan->latest->excludes);

	if (created)
		*created = !repeats;
	box_act_as_self(&rights);
	if (repeats && scan->restamped)
		keep_stamps(store, scan);
	if (repeats)
		return copy_record(scan->latest);
	record->root = scan->root;
	record->mode = scan->mode;
	record->files = scan->files;
	record->bytes = scan->bytes;
	record->skipped = json_array_size(scan->skipped);
	if (!record_write(store, record, error))
		return NULL;
	if (scan->reread)
		store_mark_damaged(store, false);
	return g_steal_pointer(&record);
}
