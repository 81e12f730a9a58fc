#include "box-checkpoint/cli/commands.h"
#include "box-checkpoint/store/listing.h"
#include "box-checkpoint/store/object.h"
#include "box-checkpoint/store/record.h"
#include "common/base/json.h"
#include "common/base/text.h"

#include <stdio.h>

struct check {
	struct store *store;
	GHashTable *files, *trees; /* what has been read: whether each file is sound, and the trees that wholly are */
	GString *path;
	json_t *paths; /* the damaged ones of the current checkpoint */
	GError *failure;
};

/* Tells damage from a failure to look, which ends the check. */
static void note_failure(struct check *check, GError *failure)
{
	if (box_error_is(failure, BOX_CHECKSUM_MISMATCH))
		g_error_free(failure);
	else
		check->failure = failure;
}

static void note_damage(struct check *check)
{
	json_array_append_new(check->paths, box_json_text(check->path->len ? check->path->str + 1 : "."));
}

static void check_file(struct check *check, const struct hash *hash)
{
	void *sound = NULL;
	GError *failure = NULL;

	if (!g_hash_table_lookup_extended(check->files, hash, NULL, &sound)) {
		sound = object_verify(check->store, hash, &failure) ? check : NULL;
		g_hash_table_insert(check->files, g_memdup2(hash, sizeof(*hash)), sound);
	}
	if (failure)
		note_failure(check, failure);
	if (!sound)
		note_damage(check);
}

static void check_tree(struct check *check, const struct hash *hash)
{
	if (g_hash_table_contains(check->trees, hash))
		return;
	GError *failure = NULL;
	g_autoptr(Listing) listing = listing_read_top(check->store, hash, &failure);
	size_t length = check->path->len, damaged_before = json_array_size(check->paths);

	if (!listing) {
		note_failure(check, failure);
		note_damage(check);
	}
	for (guint i = 0; listing && !check->failure && i < listing->parts->len; i++)
		check_tree(check, &g_array_index(listing->parts, struct hash, i));
	for (guint i = 0; listing && !check->failure && i < listing->entries->len; i++) {
		const struct entry *entry = listing_at(listing, i);

		g_string_append(g_string_append_c(check->path, '/'), entry->name);
		if (entry->kind == ENTRY_FILE)
			check_file(check, &entry->hash);
		else if (entry->kind == ENTRY_DIRECTORY)
			check_tree(check, &entry->hash);
		g_string_truncate(check->path, length);
	}
	if (json_array_size(check->paths) == damaged_before)
		g_hash_table_add(check->trees, g_memdup2(hash, sizeof(*hash)));
}

/* Appends {id, paths} for each damaged checkpoint. */
static bool find_damage(struct store *store, const GPtrArray *records, json_t *damaged, GError **error)
{
	g_autoptr(GHashTable) files = g_hash_table_new_full(hash_bucket, hash_equal, g_free, NULL);
	g_autoptr(GHashTable) trees = g_hash_table_new_full(hash_bucket, hash_equal, g_free, NULL);
	g_autoptr(GString) path = g_string_new(NULL);

	for (guint i = 0; i < records->len; i++) {
		const struct record *record = records->pdata[i];
		json_auto_t *paths = json_array();
		struct check check = { store, files, trees, path, paths, NULL };

		if (record->damaged)
			note_damage(&check);
		else
			check_tree(&check, &record->root);
		if (check.failure) {
			g_propagate_error(error, check.failure);
			return false;
		}
		if (json_array_size(paths))
			json_array_append_new(damaged, json_pack("{ss sO}", "id", record->id, "paths", paths));
	}
	return true;
}

static void print_damage(const json_t *checkpoint)
{
	const json_t *paths = json_object_get(checkpoint, "paths");

	for (size_t i = 0; i < json_array_size(paths); i++) {
		g_autofree char *path = box_printable_line(json_string_value(json_array_get(paths, i)));

		printf("%s  damaged  %s\n", box_json_string(checkpoint, "id"), path);
	}
}

static int run_verify(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	g_autoptr(Store) store = store_open(flags, STORE_SHARED, error);
	g_autoptr(GPtrArray) records = store ? record_list(store, error) : NULL;
	g_autoptr(GError) verdict = NULL;
	json_auto_t *damaged = json_array();

	if (!records || !find_damage(store, records, damaged, error))
		return 0;
	if (json_array_size(damaged))
		box_fail(&verdict, BOX_CHECKSUM_MISMATCH,
			 "box checkpoint save mends what the workspace still has; remove the checkpoints that stay "
			 "damaged",
			 "found damage in %zu of %u checkpoints", json_array_size(damaged), records->len);
	if (flags->json) {
		json_t *reply = verdict ? box_error_to_json(verdict) : json_pack("{sb}", "ok", true);

		json_object_update_new(reply, json_pack("{si sO}", "checkpoints", records->len, "damaged", damaged));
		box_json_print_new(reply);
		return verdict ? BOX_EXIT_FAILURE : 0;
	}
	for (size_t i = 0; i < json_array_size(damaged); i++)
		print_damage(json_array_get(damaged, i));
	if (verdict)
		g_propagate_error(error, g_steal_pointer(&verdict));
	else
		printf("found no damage in %u checkpoint%s\n", records->len, records->len == 1 ? "" : "s");
	return 0;
}

const struct box_command checkpoint_verify_command = {
	.name = "checkpoint verify",
	.summary = "Read every checkpoint, and name what is damaged",
	.options = { checkpoint_options },
	.run = run_verify,
};
