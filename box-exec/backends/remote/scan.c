#include "box-exec/backends/remote/scan.h"

#include "box-exec/backends/remote/batch.h"
#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/base/walk.h"

#include <errno.h>

#define FEWER_FILES_HINT "use a smaller workspace, and keep build output in /tmp or $HOME"

struct listing {
	refusal_taker *refused;
	void *user;
	GHashTable *stamps; /* NULL while it is the same as the last */
	guint64 digest;
	size_t path_bytes;
};

enum {
	LONGEST_LISTING = 128 << 20
};

static bool is_carried(mode_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
}

static bool record(GHashTable *stamps, const char *path, struct stamp stamp, GError **error)
{
	g_hash_table_insert(stamps, g_strdup(path), g_memdup2(&stamp, sizeof(stamp)));
	return g_hash_table_size(stamps) <= MOST_ENTRIES ||
	       box_fail(error, BOX_TOO_LARGE, FEWER_FILES_HINT, "there are more than %d files", MOST_ENTRIES);
}

/* What the owner may not read, a command could not read either. */
static bool pass_over(const char *path, GError **error)
{
	return errno == ENOENT || errno == EACCES || box_fail_errno(error, "cannot examine %s", path);
}

static bool walk_entry(struct box_walk *walk, GHashTable *found, GError **error)
{
	if (walk->failure)
		return pass_over(walk->path, error);
	if (!is_carried(walk->st.st_mode))
		return true;
	if (walk->depth > GREATEST_DEPTH || strlen(walk->path) >= PATH_MAX)
		return box_fail(error, BOX_TOO_LARGE, "remove it", "%.200s... is nested too deeply", walk->path);
	return (walk->depth == 0 || record(found, walk->path, stamp_of(&walk->st), error)) &&
	       (!S_ISDIR(walk->st.st_mode) || box_walk_enter(walk) || pass_over(walk->path, error));
}

static bool walk_root(const struct mirror *mirror, const struct sync_root *root, GHashTable *found, GError **error)
{
	g_auto(BoxRights) rights = { 0 };
	g_auto(BoxWalk) walk = { 0 };

	if (root->fd < 0 || !is_carried(root->st.st_mode))
		return true;
	if (!root->mount->writable && !record(found, root->mount->target, stamp_of(&root->st), error))
		return false;
	if (!S_ISDIR(root->st.st_mode))
		return true;
	if (!box_act_as_owner(&rights, &root->st, error))
		return false;
	box_walk_start(&walk, root->fd, ".", root->mount->target);
	do
		if ((walk.depth == 0 || !g_hash_table_contains(mirror->roots, walk.path)) &&
		    !walk_entry(&walk, found, error))
			return false;
	while (box_walk_next(&walk));
	return true;
}

GHashTable *scan_host(const struct mirror *mirror, GError **error)
{
	g_autoptr(GHashTable) found = path_table_new();
	GHashTableIter roots;
	void *root;

	g_hash_table_iter_init(&roots, mirror->roots);
	while (g_hash_table_iter_next(&roots, NULL, &root))
		if (!walk_root(mirror, root, found, error))
			return NULL;
	return g_steal_pointer(&found);
}

static bool is_plain_path(const char *path)
{
	g_autofree char *normal = path[0] == '/' && path[1] != '/' ? g_canonicalize_filename(path, "/") : NULL;

	return g_strcmp0(normal, path) == 0;
}

static bool is_too_deep(const char *relative)
{
	int depth = 1;

	for (; *relative; relative++)
		depth += *relative == '/';
	return depth > GREATEST_DEPTH;
}

static bool take_entry(struct mirror *mirror, const struct file_record *entry, const char *path, void *user,
		       GError **error)
{
	struct listing *listing = user;

	if (entry->kind == FILE_REFUSED && listing->refused) {
		listing->refused(entry, path, listing->user);
		return true;
	}
	if (entry->kind == FILE_MOVED) {
		sync_note(mirror,
			  "conflict: %s changed on both sides; the sandbox's version is %s" CONFLICT_SUFFIX "%08x",
			  path, path, (guint32)entry->number);
		return true;
	}
	if (!error)
		return false;
	if (entry->kind == FILE_LISTING && !listing->stamps) {
		listing->stamps = path_table_new();
		return true;
	}
	if (entry->kind == FILE_DIGEST) {
		listing->digest = entry->number;
		return true;
	}
	if (entry->kind != FILE_ENTRY || !listing->stamps || !is_plain_path(path))
		return box_fail(error, BOX_FAILED, NULL, "the sandbox's list of files is malformed");
	const struct sync_root *root = sync_two_way_root(mirror, path);

	if (!root || !is_carried(entry->mode))
		return true;
	if (is_too_deep(box_path_beneath(path, root->mount->target)))
		return box_fail(error, BOX_TOO_LARGE, "remove it", "%.200s... is nested too deeply", path);
	listing->path_bytes += entry->path_length;
	if (listing->path_bytes > LONGEST_LISTING)
		return box_fail(error, BOX_TOO_LARGE, FEWER_FILES_HINT, "the files' names take more than %d MiB",
				LONGEST_LISTING >> 20);
	return record(listing->stamps, path, stamp_of_record(entry), error);
}

/* A listing that box already has is not sent again. */
bool scan_remote(struct mirror *mirror, refusal_taker *refused, void *user, GError **error)
{
	struct listing listing = { .refused = refused, .user = user };
	bool asked = refused != NULL;

	for (guint i = 0; i < mirror->mounts->len; i++) {
		const struct box_mount *mount = mirror->mounts->pdata[i];

		if (!mount->writable || !*mount->source)
			continue;
		file_record_write(mirror->out, (struct file_record){ FILE_LIST, .number = mirror->listing_digest },
				  mount->target);
		asked = true;
	}
	bool listed = !asked || batch_finish(mirror, take_entry, &listing, error);

	mirror->is_watched = listed;
	if (listed && listing.stamps) {
		g_hash_table_unref(mirror->remote);
		mirror->remote = g_steal_pointer(&listing.stamps);
		mirror->listing_digest = listing.digest;
	}
	g_clear_pointer(&listing.stamps, g_hash_table_unref);
	return listed;
}
