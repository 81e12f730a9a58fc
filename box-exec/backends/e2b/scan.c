#include "box-exec/backends/e2b/scan.h"

#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/base/walk.h"

#include <errno.h>

#define FEWER_FILES_HINT "use a smaller workspace, and keep build output in /tmp or $HOME"

enum {
	LONGEST_LISTING = 128 << 20
};

/*
 * A listing that box already has is not sent again. One that may be incomplete is never sent, since what it lacks
 * counts as deleted; it is tried again, as directories can vanish under find.
 */
static const char list_script[] =
	"known=$1; shift; cd $box || exit\n"
	"for try in 1 2 3 4 5; do\n"
	"  touch listed\n"
	"  find \"$@\" -ignore_readdir_race -printf '%y %m %s %T@ %C@ %p\\0' >listing || continue\n"
	"  [ \"$(sha256sum <listing)\" = \"$known  -\" ] || cat listing || exit\n"
	"  printf .; exit\n"
	"done; exit 1";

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

/* find prints ten decimals. */
static struct timespec parse_time(char *text, char **end)
{
	struct timespec time = { .tv_sec = g_ascii_strtoll(text, end, 10) };

	if (**end == '.')
		time.tv_nsec = (long)(g_ascii_strtoull(*end + 1, end, 10) / 10 % NANOSECONDS);
	return time;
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

static bool parse_line(const struct mirror *mirror, char *line, GHashTable *stamps, GError **error)
{
	struct stat st = { .st_mode = *line == 'f' ? S_IFREG : *line == 'd' ? S_IFDIR : *line == 'l' ? S_IFLNK : 0 };
	char *at = line + (*line != '\0');

	st.st_mode |= g_ascii_strtoull(at, &at, 8) & 0777;
	st.st_size = g_ascii_strtoll(at, &at, 10);
	st.st_mtim = parse_time(at, &at);
	st.st_ctim = parse_time(at, &at);
	if (*at != ' ' || st.st_size < 0 || !is_plain_path(at + 1))
		return box_fail(error, BOX_FAILED, NULL, "the sandbox's list of files is malformed");
	const char *path = at + 1;
	const struct sync_root *root = sync_two_way_root(mirror, path);

	if (!root || !is_carried(st.st_mode))
		return true;
	if (strlen(path) >= PATH_MAX || is_too_deep(box_path_beneath(path, root->mount->target)))
		return box_fail(error, BOX_TOO_LARGE, "remove it", "%.200s... is nested too deeply", path);
	return record(stamps, path, stamp_of(&st), error);
}

static bool parse_listing(struct mirror *mirror, const GString *listing, GError **error)
{
	g_autoptr(GHashTable) stamps = path_table_new();

	for (size_t at = 0; at < listing->len; at += strlen(listing->str + at) + 1)
		if (!parse_line(mirror, listing->str + at, stamps, error))
			return false;
	g_hash_table_unref(mirror->remote);
	mirror->remote = g_steal_pointer(&stamps);
	g_free(mirror->listing_digest);
	mirror->listing_digest =
		g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)listing->str, listing->len);
	return true;
}

bool scan_remote(struct mirror *mirror, GError **error)
{
	g_autoptr(GPtrArray) arguments = g_ptr_array_new();

	g_ptr_array_add(arguments, mirror->listing_digest ?: "none");
	for (guint i = 0; i < mirror->mounts->len; i++) {
		const struct box_mount *mount = mirror->mounts->pdata[i];

		if (mount->writable && *mount->source)
			g_ptr_array_add(arguments, mount->target);
	}
	if (arguments->len == 1)
		return true;
	g_ptr_array_add(arguments, NULL);
	struct envd_script list = { list_script, (const char **)arguments->pdata, .as_root = true };
	g_autoptr(GString) listing = envd_capture(mirror->envd, &list, LONGEST_LISTING, error);

	if (!listing)
		return false;
	if (listing->len == 0 || listing->str[listing->len - 1] != '.')
		return box_fail(error, BOX_FAILED, NULL, "the sandbox's list of files is incomplete");
	return listing->len == 1 || parse_listing(mirror, g_string_truncate(listing, listing->len - 1), error);
}
