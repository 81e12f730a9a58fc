#include "box-exec/backends/e2b/push.h"

#include "box-exec/backends/e2b/scan.h"
#include "common/base/file.h"
#include "common/base/rights.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
	CLOCK_TICK_US = 10000
};

/* A file that a running job has changed since the listing is moved aside, and comes back under its new name. */
static const char apply_script[] =
	"cd / && unpack='tar -xzpf '$box'/changes --numeric-owner --warning=no-timestamp "
	"--warning=no-unknown-keyword'\n"
	"$unpack --occurrence ${box#/}/at-risk ${box#/}/gone || exit\n"
	"xargs -0r sh -c 'find \"$@\" -maxdepth 0 ! -type d -cnewer \"$0\" -print0' $box/listed <$box/at-risk "
	"2>/dev/null |\n"
	"  xargs -0rI{} sh -c 'mv -T -- \"$1\" \"$1$0\" && printf \"%s\\0\" \"$1\"' \"$1\" {}\n"
	"xargs -0r rm -df -- <$box/gone 2>/dev/null\n"
	"$unpack && rm $box/changes";

typedef struct archive Writer;
typedef struct archive_entry Entry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Writer, archive_write_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Entry, archive_entry_free)

typedef struct plan {
	GPtrArray *changed, *gone;
	GHashTable *sent; /* path to struct baseline, without the remote ctime */
	gint64 bytes;
} Plan;

static void plan_clear(struct plan *plan)
{
	g_ptr_array_unref(plan->changed);
	g_ptr_array_unref(plan->gone);
	g_hash_table_unref(plan->sent);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)

/* A change of the sandbox's that could not be fetched is not to be overwritten. */
static bool is_unfetched(const struct mirror *mirror, const char *path)
{
	return sync_two_way_root(mirror, path) &&
	       !stamp_equal(stamp_in(mirror->remote, path), &sync_find(mirror, path)->remote);
}

static struct plan make_plan(const struct mirror *mirror, GHashTable *host, bool spare_unfetched)
{
	struct plan plan = { g_ptr_array_new(), g_ptr_array_new_with_free_func(g_free), path_table_new(), 0 };
	GHashTableIter entries;
	void *path, *value;

	g_hash_table_iter_init(&entries, host);
	while (g_hash_table_iter_next(&entries, &path, &value)) {
		if (stamp_equal(value, &sync_find(mirror, path)->host) ||
		    (spare_unfetched && is_unfetched(mirror, path)))
			continue;
		g_ptr_array_add(plan.changed, path);
		plan.bytes += MIN(((const struct stamp *)value)->size, MOST_BYTES + 1);
	}
	g_hash_table_iter_init(&entries, mirror->agreed);
	while (g_hash_table_iter_next(&entries, &path, &value))
		if (((stamp_in(host, path)->mode ^ ((const struct baseline *)value)->remote.mode) & S_IFMT) &&
		    !(spare_unfetched && is_unfetched(mirror, path)))
			g_ptr_array_add(plan.gone, g_strdup(path));
	paths_sort(plan.changed);
	paths_sort(plan.gone);
	return plan;
}

bool push_is_needed(const struct mirror *mirror, GHashTable *host)
{
	g_auto(Plan) plan = make_plan(mirror, host, false);

	return plan.changed->len + plan.gone->len > 0;
}

static bool fail_to_write(struct archive *archive, GError **error)
{
	return box_fail(error, BOX_FAILED, NULL, "cannot write an archive: %s", archive_error_string(archive));
}

static bool add_list(struct archive *archive, const char *name, const GString *list, GError **error)
{
	g_autoptr(Entry) entry = archive_entry_new();

	archive_entry_set_pathname(entry, name + 1);
	archive_entry_set_mode(entry, S_IFREG | 0600);
	archive_entry_set_size(entry, (la_int64_t)list->len);
	return (archive_write_header(archive, entry) == ARCHIVE_OK &&
		archive_write_data(archive, list->str, list->len) >= 0) ||
	       fail_to_write(archive, error);
}

static void list_path(GString *list, const char *path)
{
	g_string_append_len(list, path, (gssize)strlen(path) + 1);
}

static bool add_lists(const struct mirror *mirror, struct archive *archive, const struct plan *plan, GError **error)
{
	g_autoptr(GString) gone = g_string_new(NULL), at_risk = g_string_new(NULL);

	for (guint i = plan->gone->len; i-- > 0;) {
		list_path(gone, plan->gone->pdata[i]);
		if (sync_two_way_root(mirror, plan->gone->pdata[i]))
			list_path(at_risk, plan->gone->pdata[i]);
	}
	for (guint i = 0; i < plan->changed->len; i++)
		if (sync_two_way_root(mirror, plan->changed->pdata[i]))
			list_path(at_risk, plan->changed->pdata[i]);
	return add_list(archive, ENVD_DIRECTORY "/at-risk", at_risk, error) &&
	       add_list(archive, ENVD_DIRECTORY "/gone", gone, error);
}

/* If the file has shrunk meanwhile libarchive pads it, and the next round sends it again. */
static bool add_content(struct archive *archive, int file, off_t size, const char *path, GError **error)
{
	char chunk[64 << 10];

	for (off_t at = 0; at < size;) {
		ssize_t got = pread(file, chunk, MIN((off_t)sizeof(chunk), size - at), at);

		if (got <= 0)
			return got == 0 || box_fail_errno(error, "cannot read %s", path);
		if (archive_write_data(archive, chunk, got) < 0)
			return fail_to_write(archive, error);
		at += got;
	}
	return true;
}

/* What goes one way belongs to the sandbox's root, and anyone there may read it. */
static mode_t remote_mode(const struct sync_root *root, mode_t mode)
{
	if (root->mount->writable || S_ISLNK(mode))
		return mode & (S_IFMT | 0777);
	return (mode & S_IFMT) | (S_ISDIR(mode) || (mode & 0111) ? 0555 : 0444);
}

static int open_source(const struct sync_root *root, const char *path, mode_t mode)
{
	const char *relative = box_path_beneath(path, root->mount->target);

	if (!*relative)
		return fcntl(root->fd, F_DUPFD_CLOEXEC, 0);
	return box_open_beneath(root->fd, relative,
				O_NOFOLLOW | (S_ISREG(mode) ? O_RDONLY | O_NONBLOCK | O_NOCTTY : O_PATH));
}

static bool add_entry(const struct mirror *mirror, struct archive *archive, const char *path, mode_t mode,
		      struct plan *plan, GError **error)
{
	const struct sync_root *root = sync_find_root(mirror, path);
	g_autoptr(Entry) entry = archive_entry_new();
	char target[PATH_MAX] = "";
	g_auto(BoxRights) rights = { 0 };
	struct stat st;

	if (!box_act_as_owner(&rights, &root->st, error))
		return false;
	BOX_AUTO_FD int file = open_source(root, path, mode);

	if (file < 0 && errno == EACCES)
		sync_note(mirror, "%s cannot be read, and was not sent to the sandbox", path);
	else if (file < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
		return box_fail_errno(error, "cannot open %s", path);
	if (file < 0 || fstat(file, &st) < 0 || ((st.st_mode ^ mode) & S_IFMT) ||
	    (S_ISLNK(mode) && readlinkat(file, "", target, sizeof(target) - 1) < 0))
		return true;
	struct baseline sent = { stamp_of(&st), stamp_of(&st) };

	sent.remote.mode = remote_mode(root, st.st_mode);
	sent.remote.ctime = (struct timespec){ 0 };
	g_hash_table_insert(plan->sent, g_strdup(path), g_memdup2(&sent, sizeof(sent)));
	archive_entry_set_pathname(entry, path + 1);
	archive_entry_set_mode(entry, sent.remote.mode);
	archive_entry_set_mtime(entry, st.st_mtim.tv_sec, st.st_mtim.tv_nsec);
	archive_entry_set_uid(entry, root->mount->writable ? mirror->envd->uid : 0);
	archive_entry_set_gid(entry, root->mount->writable ? mirror->envd->gid : 0);
	archive_entry_set_size(entry, S_ISREG(mode) ? st.st_size : 0);
	archive_entry_set_symlink(entry, *target ? target : NULL);
	if (archive_write_header(archive, entry) < ARCHIVE_WARN)
		return fail_to_write(archive, error);
	return !S_ISREG(mode) || add_content(archive, file, st.st_size, path, error);
}

static bool write_archive(const struct mirror *mirror, int file, GHashTable *host, struct plan *plan, GError **error)
{
	g_autoptr(Writer) archive = archive_write_new();

	archive_write_set_format_pax(archive);
	archive_write_add_filter_gzip(archive);
	if (archive_write_set_options(archive, "hdrcharset=BINARY,compression-level=1") != ARCHIVE_OK ||
	    archive_write_open_fd(archive, file) != ARCHIVE_OK)
		return fail_to_write(archive, error);
	bool written = add_lists(mirror, archive, plan, error);

	/* A file that was written within this tick of the clock could be written again with no change to its stamp. */
	g_usleep(CLOCK_TICK_US);
	for (guint i = 0; written && i < plan->changed->len; i++) {
		const char *path = plan->changed->pdata[i];

		written = add_entry(mirror, archive, path, stamp_in(host, path)->mode, plan, error);
	}
	return written && (archive_write_close(archive) == ARCHIVE_OK || fail_to_write(archive, error));
}

static bool apply(const struct mirror *mirror, GError **error)
{
	g_autofree char *suffix = g_strdup_printf(CONFLICT_SUFFIX "%08x", g_random_int());
	struct envd_script script = { apply_script, (const char *[]){ suffix, NULL }, .as_root = true };
	g_autoptr(GString) moved = envd_capture(mirror->envd, &script, 16 << 20, error);

	for (size_t at = 0; moved && at < moved->len; at += strlen(moved->str + at) + 1)
		sync_note(mirror, "conflict: %s changed on both sides; the sandbox's version is %s%s", moved->str + at,
			  moved->str + at, suffix);
	return moved != NULL;
}

/* Only a new listing tells the ctimes. An entry that is no longer as it was sent is left looking changed. */
static bool record_plan(struct mirror *mirror, const struct plan *plan, GError **error)
{
	bool listed = scan_remote(mirror, error);
	GHashTableIter entries;
	void *path, *value;

	for (guint i = 0; i < plan->gone->len; i++)
		g_hash_table_remove(mirror->agreed, plan->gone->pdata[i]);
	g_hash_table_iter_init(&entries, plan->sent);
	while (g_hash_table_iter_next(&entries, &path, &value)) {
		const struct baseline *sent = value;
		struct stamp seen = *stamp_in(mirror->remote, path), expected = sent->remote;

		expected.ctime = seen.ctime;
		sync_set(mirror, path, sent->host, listed && stamp_equal(&seen, &expected) ? seen : sent->remote);
	}
	return listed;
}

bool push_changes(struct mirror *mirror, GHashTable *host, GError **error)
{
	g_auto(Plan) plan = make_plan(mirror, host, true);

	if (plan.changed->len + plan.gone->len == 0)
		return true;
	if (plan.bytes > MOST_BYTES)
		return box_fail(error, BOX_TOO_LARGE, "use a smaller workspace, or smaller mounts",
				"there is more than %d GiB to send", (int)(MOST_BYTES >> 30));
	BOX_AUTO_FD int file = sync_temporary_file(mirror, error);

	if (file < 0 || !write_archive(mirror, file, host, &plan, error))
		return false;
	if (g_hash_table_size(plan.sent) + plan.gone->len == 0)
		return true;
	return envd_upload(mirror->envd, file, "changes", error) && apply(mirror, error) &&
	       record_plan(mirror, &plan, error);
}
