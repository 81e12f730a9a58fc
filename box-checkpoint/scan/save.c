#include "box-checkpoint/scan/scan.h"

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

struct record *scan_save(struct store *store, const struct scan *scan, const struct scan_options *options,
			 const char *message, bool automatic, bool *created, GError **error)
{
	g_autoptr(Record) record = g_new(struct record, 1);
	g_auto(BoxRights) rights = { 0 };

	*record = (struct record){ .automatic = automatic,
				   .message = g_strdup(message),
				   .excludes = copy_patterns(options->excludes),
				   .root = scan->root,
				   .files = scan->files,
				   .bytes = scan->bytes,
				   .skipped = json_array_size(scan->skipped) };
	bool repeats = automatic && !scan->changed &&
		       g_strv_equal((const char *const *)record->excludes, (const char *const *)scan->latest->excludes);

	if (created)
		*created = !repeats;
	if (repeats)
		return copy_record(scan->latest);
	box_act_as_self(&rights);
	if (!record_write(store, record, error))
		return NULL;
	if (scan->reread)
		store_mark_damaged(store, false);
	return g_steal_pointer(&record);
}
