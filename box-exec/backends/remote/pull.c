#include "box-exec/backends/remote/pull.h"

#include "box-exec/backends/remote/apply.h"
#include "box-exec/backends/remote/batch.h"
#include "common/base/file.h"
#include "common/base/rights.h"

/* The contents wait in one file, end to end. */
struct download {
	GHashTable *wanted;
	GPtrArray *arrived; /* paths of `wanted`, in the file's order */
	int file;
	gint64 bytes;
};

/* Where to put an error, so that the first one stays. */
static GError **first(GError **error)
{
	return *error ? NULL : error;
}

static bool fail_as_too_large(GError **error)
{
	return box_fail(error, BOX_TOO_LARGE, "move large files to /tmp or $HOME, or remove them",
			"there is more than %d GiB to fetch", (int)(MOST_BYTES >> 30));
}

static bool store(struct mirror *mirror, const struct file_record *record, const char *path, void *user, GError **error)
{
	struct download *download = user;
	void *asked = NULL;
	bool was_asked = g_hash_table_steal_extended(download->wanted, path, &asked, NULL);
	bool is_sound = record->kind == FILE_CONTENT && (S_ISREG(record->mode) || S_ISLNK(record->mode));
	bool fits = record->size <= MOST_BYTES - download->bytes;
	/* If it has been replaced since the listing, the next round fetches that. */
	bool is_kept = error && was_asked && is_sound && fits &&
		       !((record->mode ^ stamp_in(mirror->remote, path)->mode) & S_IFMT);

	if (!file_content_read(mirror->in, is_kept ? download->file : -1, record->size))
		return box_fail_errno(error, "cannot keep %s in a temporary file", path);
	if (!was_asked || !is_sound)
		return box_fail(error, BOX_FAILED, NULL, "the sandbox sent something that was not asked for");
	if (is_kept) {
		*(struct stamp *)g_hash_table_lookup(mirror->remote, path) = stamp_of_record(record);
		download->bytes += record->size;
		g_ptr_array_add(download->arrived, asked);
	}
	return fits || fail_as_too_large(error);
}

static bool download_files(struct mirror *mirror, struct download *download, GError **error)
{
	GHashTableIter paths;
	void *path;

	g_hash_table_iter_init(&paths, download->wanted);
	while (g_hash_table_iter_next(&paths, &path, NULL))
		file_record_write(mirror->out, (struct file_record){ .kind = FILE_GET }, path);
	return batch_finish(mirror, store, download, error);
}

static void place_files(struct mirror *mirror, const struct download *download, GError **error)
{
	off_t offset = 0;

	for (guint i = 0; i < download->arrived->len; i++) {
		const char *path = download->arrived->pdata[i];
		const struct sync_root *root = sync_two_way_root(mirror, path);
		g_auto(BoxRights) rights = { 0 };

		if (box_act_as_owner(&rights, &root->st, first(error)))
			apply_file(mirror, root, path, download->file, offset, first(error));
		offset += stamp_in(mirror->remote, path)->size;
	}
}

/* Those of a table's paths that differ, in the sandbox, from what was agreed, and that it has or has not. */
static GPtrArray *list_changed(const struct mirror *mirror, GHashTable *table, bool present)
{
	GPtrArray *changed = g_ptr_array_new_with_free_func(g_free);
	GHashTableIter paths;
	void *path;

	g_hash_table_iter_init(&paths, table);
	while (g_hash_table_iter_next(&paths, &path, NULL)) {
		const struct stamp *now = stamp_in(mirror->remote, path);

		if ((now->mode != 0) == present && !stamp_equal(now, &sync_find(mirror, path)->remote) &&
		    sync_two_way_root(mirror, path))
			g_ptr_array_add(changed, g_strdup(path));
	}
	paths_sort(changed);
	return changed;
}

static const struct box_mount *find_guard(const struct mirror *mirror, const char *path)
{
	for (guint i = 0; i < mirror->guards->len; i++) {
		const struct box_mount *guard = mirror->guards->pdata[i];

		if (!guard->writable && box_path_beneath(path, guard->target))
			return guard;
	}
	return NULL;
}

/* Each is recorded as unsent, so that the host's version goes to the sandbox again. */
static void drop_protected(struct mirror *mirror, GPtrArray *paths)
{
	const struct box_mount *noted = NULL;

	for (guint i = paths->len; i-- > 0;) {
		const char *path = paths->pdata[i];
		const struct box_mount *guard = find_guard(mirror, path);

		if (!guard)
			continue;
		if (guard != noted)
			sync_note(mirror,
				  "%s is protected, so its change is not kept; the operator can give --unprotect",
				  guard->target);
		noted = guard;
		sync_set(mirror, path, (struct stamp){ 0 }, *stamp_in(mirror->remote, path));
		g_ptr_array_remove_index(paths, i);
	}
}

static void settle(struct mirror *mirror, const char *path, GError **error)
{
	const struct sync_root *root = sync_two_way_root(mirror, path);
	g_auto(BoxRights) rights = { 0 };

	if (!box_act_as_owner(&rights, &root->st, first(error)))
		return;
	if (stamp_in(mirror->remote, path)->mode)
		apply_directory(mirror, root, path, first(error));
	else
		apply_removal(mirror, root, path, first(error));
}

bool pull_changes(struct mirror *mirror, bool *touched, GError **error)
{
	g_autoptr(GPtrArray) removed = list_changed(mirror, mirror->agreed, false);
	g_autoptr(GPtrArray) changed = list_changed(mirror, mirror->remote, true);
	g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) arrived = g_ptr_array_new();
	gint64 bytes = 0;

	drop_protected(mirror, removed);
	drop_protected(mirror, changed);
	for (guint i = 0; i < changed->len; i++) {
		const struct stamp *stamp = stamp_in(mirror->remote, changed->pdata[i]);

		bytes += MIN(stamp->size, MOST_BYTES + 1);
		if (!S_ISDIR(stamp->mode))
			g_hash_table_add(wanted, changed->pdata[i]);
	}
	if (bytes > MOST_BYTES)
		return fail_as_too_large(error);
	bool has_files = g_hash_table_size(wanted) > 0;
	BOX_AUTO_FD int file = has_files ? sync_temporary_file(mirror, error) : -1;
	struct download download = { wanted, arrived, file, 0 };

	/* Nothing is removed until the rest is here: it may only have been renamed. */
	if (has_files && (file < 0 || !download_files(mirror, &download, error)))
		return false;
	*touched |= removed->len + changed->len > 0;
	for (guint i = removed->len; i-- > 0;)
		settle(mirror, removed->pdata[i], error);
	for (guint i = 0; i < changed->len; i++)
		if (S_ISDIR(stamp_in(mirror->remote, changed->pdata[i])->mode))
			settle(mirror, changed->pdata[i], error);
	place_files(mirror, &download, error);
	return !*error;
}
