#include "box-checkpoint/upkeep/garbage.h"

#include "box-checkpoint/store/listing.h"
#include "box-checkpoint/store/object.h"
#include "common/base/sync.h"

#include <unistd.h>

#define MEND_HINT "run box checkpoint verify, and remove the checkpoints that a save does not mend"

struct marks {
	struct store *store;
	/* Two sets, since a command can write a file that has the very bytes of a listing. */
	GHashTable *needed, *walked;
	bool weighing;
	guint64 bytes; /* of what was marked while weighing */
};

static bool add_new(GHashTable *set, const struct hash *hash)
{
	return !g_hash_table_contains(set, hash) && g_hash_table_add(set, g_memdup2(hash, sizeof(*hash)));
}

static void mark_object(struct marks *marks, const struct hash *hash)
{
	if (add_new(marks->needed, hash) && marks->weighing)
		marks->bytes += object_disk_size(marks->store, hash);
}

static bool mark_tree(struct marks *marks, const struct hash *hash, GError **error)
{
	if (!add_new(marks->walked, hash))
		return true;
	g_autoptr(Listing) listing = listing_read_top(marks->store, hash, error);

	if (!listing)
		return false;
	mark_object(marks, hash);
	for (guint i = 0; i < listing->parts->len; i++)
		if (!mark_tree(marks, &g_array_index(listing->parts, struct hash, i), error))
			return false;
	for (guint i = 0; i < listing->entries->len; i++) {
		const struct entry *entry = listing_at(listing, i);

		if (entry->kind == ENTRY_FILE)
			mark_object(marks, &entry->hash);
		else if (entry->kind == ENTRY_DIRECTORY && !mark_tree(marks, &entry->hash, error))
			return false;
	}
	return true;
}

static bool mark_record(struct marks *marks, const struct record *record, GError **error)
{
	g_autoptr(GError) failure = NULL;

	if (!record->damaged && mark_tree(marks, &record->root, &failure))
		return true;
	if (!failure || box_error_is(failure, BOX_CHECKSUM_MISMATCH))
		return box_fail(error, BOX_CHECKSUM_MISMATCH, MEND_HINT,
				"no space is freed while the checkpoint %s is damaged", record->id);
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

static bool is_thinned(const GPtrArray *records, guint index)
{
	return ((struct record *)records->pdata[index])->automatic && index + 1 < records->len;
}

/*
 * Marks the automatic checkpoints, newest first, until one does not fit; *excess is then how many records lead up to
 * and include it. The costliest is not counted, or the one before a large `rm -rf` would be the first to go.
 */
static bool mark_automatic(struct marks *marks, const GPtrArray *records, guint64 max_bytes, guint *excess,
			   GError **error)
{
	guint64 costliest = 0;

	marks->weighing = max_bytes != G_MAXUINT64;
	for (guint i = records->len; i-- > 0 && !*excess;) {
		guint64 before = marks->bytes;

		if (is_thinned(records, i) && !mark_record(marks, records->pdata[i], error))
			return false;
		costliest = MAX(costliest, marks->bytes - before);
		if (marks->bytes - costliest > max_bytes)
			*excess = i + 1;
	}
	return true;
}

static bool sweep(const struct marks *marks, struct garbage *garbage, GError **error)
{
	struct store *store = marks->store;

	/* No record needs its listings, so they are about to go. */
	unlinkat(store->root, STORE_STAMPS, 0);
	/* So that no power cut brings back a checkpoint whose objects have gone. */
	if (!box_sync_directory(store->records))
		return box_fail_errno(error, "cannot write %s/" STORE_RECORDS, store->path);
	g_autoptr(GArray) objects = object_list(store, error);

	for (guint i = 0; objects && i < objects->len; i++) {
		const struct hash *hash = &g_array_index(objects, struct hash, i);

		if (g_hash_table_contains(marks->needed, hash))
			continue;
		garbage->freed_bytes += object_disk_size(store, hash);
		if (!object_delete(store, hash, error))
			return false;
	}
	store_sweep_staging(store);
	return objects != NULL;
}

bool garbage_discard(struct store *store, const struct record *record, struct garbage *garbage, GError **error)
{
	if (!record_delete(store, record, error))
		return false;
	if (garbage->removed)
		json_array_append_new(garbage->removed, json_string(record->id));
	return true;
}

bool garbage_collect(struct store *store, guint64 max_bytes, struct garbage *garbage, GError **error)
{
	g_autoptr(GPtrArray) records = record_list(store, error);
	g_autoptr(GHashTable) needed = g_hash_table_new_full(hash_bucket, hash_equal, g_free, NULL);
	g_autoptr(GHashTable) walked = g_hash_table_new_full(hash_bucket, hash_equal, g_free, NULL);
	struct marks marks = { .store = store, .needed = needed, .walked = walked };
	guint excess = 0;

	for (guint i = 0; records && i < records->len; i++)
		if (!is_thinned(records, i) && !mark_record(&marks, records->pdata[i], error))
			return false;
	if (!records || !mark_automatic(&marks, records, max_bytes, &excess, error))
		return false;
	for (guint i = 0; i < excess; i++)
		if (is_thinned(records, i) && !garbage_discard(store, records->pdata[i], garbage, error))
			return false;
	/* The one that did not fit has left its marks, so the rest are marked afresh. */
	return excess ? garbage_collect(store, G_MAXUINT64, garbage, error) : sweep(&marks, garbage, error);
}
