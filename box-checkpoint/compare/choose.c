#include "box-checkpoint/compare/choose.h"

static const char list_hint[] = "see `box checkpoint list`";

/* Safety saves are passed over, or running a restore again would undo it, and a diff would show it as a change. */
static struct record *find_latest(struct store *store, GError **error)
{
	g_autoptr(GPtrArray) records = record_list(store, error);

	if (!records)
		return NULL;
	for (guint i = records->len; i-- > 0;) {
		const struct record *record = records->pdata[i];

		if (!record->safety)
			return g_ptr_array_steal_index(records, i);
	}
	box_fail(error, BOX_NOT_FOUND,
		 records->len ? "name one from `box checkpoint list`" : "make one with `box checkpoint save`",
		 "%s has no checkpoint%s", store->workspace_path, records->len ? " but those that a restore made" : "");
	return NULL;
}

struct record *find_record(struct store *store, const char *id, GError **error)
{
	if (!id)
		return find_latest(store, error);
	g_autoptr(GPtrArray) records = record_list(store, error);
	guint matches = 0, index = 0;

	if (!records)
		return NULL;
	for (guint i = 0; *id && i < records->len; i++) {
		if (g_ascii_strncasecmp(((struct record *)records->pdata[i])->id, id, strlen(id)) == 0) {
			matches++;
			index = i;
		}
	}
	if (matches == 1)
		return g_ptr_array_steal_index(records, index);
	if (matches)
		box_fail(error, BOX_AMBIGUOUS_MATCH, list_hint, "the ids of %u checkpoints start with %s", matches, id);
	else
		box_fail(error, BOX_NOT_FOUND, "see `box checkpoint list`; a path goes after --",
			 "%s has no checkpoint \"%s\"", store->workspace_path, id);
	return NULL;
}

struct record *choose_record(struct store *store, const char *id, GError **error)
{
	g_autoptr(Record) record = find_record(store, id, error);

	if (!record || !record->damaged)
		return g_steal_pointer(&record);
	box_fail(error, BOX_CHECKSUM_MISMATCH, list_hint, "the record of checkpoint %s is damaged", record->id);
	return NULL;
}

bool split_arguments(char **arguments, guint max_ids, guint *ids, char ***paths, GError **error)
{
	guint count = 0;

	while (arguments[count] && !g_str_equal(arguments[count], "--"))
		count++;
	if (count > max_ids)
		return box_fail(error, BOX_USAGE, "a path goes after --", "\"%s\" is one checkpoint too many",
				arguments[max_ids]);
	*ids = count;
	*paths = arguments + count + (arguments[count] != NULL);
	return true;
}
