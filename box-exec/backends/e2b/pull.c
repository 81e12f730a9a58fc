#include "box-exec/backends/e2b/pull.h"

#include "box-exec/backends/e2b/apply.h"
#include "common/base/file.h"
#include "common/base/rights.h"

/* The pause is for the clock's tick, as in push.c. Status 1 is a file that changed meanwhile: it comes again. */
static const char pack_script[] = "sleep 0.01\n"
				  "tar -cPf - -I 'gzip -1' --format=gnu --hard-dereference --no-recursion"
				  " --ignore-failed-read --null -T $box/wanted\n"
				  "[ $? -le 1 ]";

struct download {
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

static bool store(void *user, const void *bytes, size_t length, GError **error)
{
	struct download *download = user;

	download->bytes += (gint64)length;
	if (download->bytes > MOST_BYTES)
		return fail_as_too_large(error);
	return box_write_all(download->file, bytes, length) || box_fail_errno(error, "cannot write a temporary file");
}

static bool ask_for(const struct mirror *mirror, GHashTable *wanted, GError **error)
{
	BOX_AUTO_FD int file = sync_temporary_file(mirror, error);
	g_autoptr(GString) list = g_string_new(NULL);
	GHashTableIter paths;
	void *path;

	g_hash_table_iter_init(&paths, wanted);
	while (g_hash_table_iter_next(&paths, &path, NULL))
		g_string_append_len(list, path, (gssize)strlen(path) + 1);
	return file >= 0 &&
	       (box_write_all(file, list->str, list->len) || box_fail_errno(error, "cannot write a temporary file")) &&
	       envd_upload(mirror->envd, file, "wanted", error);
}

static void take_entry(struct mirror *mirror, struct box_unpacker *unpacker, const struct box_archive_entry *entry,
		       GError **error)
{
	const char *path = entry->name;
	const struct sync_root *root = sync_two_way_root(mirror, path);
	mode_t type = entry->attributes.mode & S_IFMT;
	g_auto(BoxRights) rights = { 0 };

	if ((!S_ISREG(type) && !S_ISLNK(type)) || (entry->attributes.flags & BOX_UNPACK_HARD_LINK)) {
		box_fail(first(error), BOX_BAD_ARCHIVE, NULL, "the sandbox sent %s as neither a file nor a symlink",
			 path);
		return;
	}
	/* It has been replaced since the listing, and the next round fetches that. */
	if (type != (stamp_in(mirror->remote, path)->mode & S_IFMT) || S_ISLNK(type) != (entry->target != NULL))
		return;
	if (box_act_as_owner(&rights, &root->st, first(error)))
		apply_file(mirror, root, unpacker, entry, first(error));
}

static void unpack(struct mirror *mirror, int file, GHashTable *wanted, GError **error)
{
	g_autoptr(GError) failure = NULL;
	g_autoptr(BoxUnpacker) unpacker = box_unpacker_start(file, NULL, &failure);
	const struct box_archive_entry *entry;
	gint64 bytes = 0;

	while (unpacker && box_unpacker_next(unpacker, &entry, &failure)) {
		if (!entry)
			return;
		bytes += CLAMP(entry->attributes.size, 0, MOST_BYTES + 1);
		if (bytes > MOST_BYTES) {
			fail_as_too_large(first(error));
			return;
		}
		if (!g_hash_table_remove(wanted, entry->name)) {
			box_fail(first(error), BOX_BAD_ARCHIVE, NULL, "the sandbox sent a file that was not asked for");
			return;
		}
		take_entry(mirror, unpacker, entry, error);
	}
	box_fail(first(error), BOX_BAD_ARCHIVE, NULL, "cannot unpack what the sandbox sent: %s", failure->message);
}

/* Returns the archive, or -1. */
static int download_files(const struct mirror *mirror, GHashTable *wanted, GError **error)
{
	BOX_AUTO_FD int file = sync_temporary_file(mirror, error);
	struct download download = { file, 0 };
	struct envd_script pack = { pack_script, .as_root = true, .output = store, .user = &download };

	return file >= 0 && ask_for(mirror, wanted, error) && envd_run(mirror->envd, &pack, error) ? g_steal_fd(&file)
												   : -1;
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
	BOX_AUTO_FD int archive = -1;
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
	/* Nothing is removed until the rest is here: it may only have been renamed. */
	if (g_hash_table_size(wanted) > 0 && (archive = download_files(mirror, wanted, error)) < 0)
		return false;
	*touched |= removed->len + changed->len > 0;
	for (guint i = removed->len; i-- > 0;)
		settle(mirror, removed->pdata[i], error);
	for (guint i = 0; i < changed->len; i++)
		if (!g_hash_table_contains(wanted, changed->pdata[i]))
			settle(mirror, changed->pdata[i], error);
	if (archive >= 0)
		unpack(mirror, archive, wanted, error);
	return !*error;
}
