#include "box-exec/backends/remote/push.h"

#include "box-exec/backends/remote/batch.h"
#include "box-exec/backends/remote/scan.h"
#include "common/base/file.h"
#include "common/base/rights.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

typedef struct plan {
	GPtrArray *changed, *gone;
	GHashTable *sent; /* path to struct baseline, without the remote ctime */
	gint64 bytes;
	guint32 mark;        /* in the names of conflicts */
	GHashTable *removed; /* those of `gone` that the sandbox has not refused */
	GError *failure;
} Plan;

static void plan_clear(struct plan *plan)
{
	g_ptr_array_unref(plan->changed);
	g_ptr_array_unref(plan->gone);
	g_hash_table_unref(plan->sent);
	g_hash_table_unref(plan->removed);
	g_clear_error(&plan->failure);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)

/* A change of the sandbox's that could not be fetched is not to be overwritten. */
static bool is_unfetched(const struct mirror *mirror, const char *path)
{
	return sync_two_way_root(mirror, path) &&
	       !stamp_equal(stamp_in(mirror->remote, path), &sync_find(mirror, path)->remote);
}

/* Nor is anything to be written through a symlink that has taken a directory's place. */
static bool would_disturb(const struct mirror *mirror, const char *path)
{
	g_autofree char *above = g_strdup(path);

	for (char *end; (end = strrchr(above, '/'));) {
		*end = '\0';
		mode_t mode = stamp_in(mirror->remote, above)->mode;

		if (mode && !S_ISDIR(mode) && is_unfetched(mirror, above))
			return true;
	}
	return is_unfetched(mirror, path);
}

static struct plan make_plan(const struct mirror *mirror, GHashTable *host, bool spare_unfetched)
{
	struct plan plan = { .changed = g_ptr_array_new(),
			     .gone = g_ptr_array_new_with_free_func(g_free),
			     .sent = path_table_new(),
			     .mark = g_random_int(),
			     .removed = g_hash_table_new(g_str_hash, g_str_equal) };
	GHashTableIter entries;
	void *path, *value;

	g_hash_table_iter_init(&entries, host);
	while (g_hash_table_iter_next(&entries, &path, &value)) {
		if (stamp_equal(value, &sync_find(mirror, path)->host) ||
		    stamp_equal(value, stamp_in(mirror->unreadable, path)) ||
		    (spare_unfetched && would_disturb(mirror, path)))
			continue;
		g_ptr_array_add(plan.changed, path);
		plan.bytes += MIN(((const struct stamp *)value)->size, MOST_BYTES + 1);
	}
	g_hash_table_iter_init(&entries, mirror->agreed);
	while (g_hash_table_iter_next(&entries, &path, &value))
		if (((stamp_in(host, path)->mode ^ ((const struct baseline *)value)->remote.mode) & S_IFMT) &&
		    !(spare_unfetched && would_disturb(mirror, path)))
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

/* A file that a running job has changed since the listing is moved aside, and comes back under its new name. */
static void send_change(const struct mirror *mirror, struct file_record record, const char *path,
			const struct plan *plan)
{
	struct timespec listed = stamp_in(mirror->remote, path)->ctime;

	record.flags = sync_two_way_root(mirror, path) ? FILE_AT_RISK : 0;
	record.ctime = listed.tv_sec;
	record.ctime_nsec = listed.tv_nsec;
	record.number = plan->mark;
	file_record_write(mirror->out, record, path);
}

/* What goes one way belongs to the sandbox's root, where box-init can arrange that, and anyone there may read it. */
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

static bool send_open_entry(const struct mirror *mirror, const char *path, int file, const struct stat *st,
			    struct plan *plan)
{
	const struct sync_root *root = sync_find_root(mirror, path);
	struct file_record record = file_record_of(FILE_PUT, st);
	char target[PATH_MAX] = "";

	if (S_ISLNK(st->st_mode) && readlinkat(file, "", target, sizeof(target) - 1) < 0)
		return false;
	struct baseline *sent = g_new(struct baseline, 1);

	*sent = (struct baseline){ stamp_of(st), stamp_of(st) };
	sent->remote.mode = record.mode = remote_mode(root, st->st_mode);
	sent->remote.ctime = (struct timespec){ 0 };
	g_hash_table_insert(plan->sent, g_strdup(path), sent);
	record.uid = root->mount->writable ? mirror->sandbox->uid : 0;
	record.gid = root->mount->writable ? mirror->sandbox->gid : 0;
	record.size = S_ISREG(st->st_mode) ? st->st_size : (gint64)strlen(target);
	send_change(mirror, record, path, plan);
	fputs(target, mirror->out);
	if (!S_ISREG(st->st_mode))
		return true;
	file_let_tick_pass(st);
	if (file_content_write(mirror->out, file, st->st_size))
		return true;
	sent->host = (struct stamp){ 0 }; /* the sandbox has zeros in its place, so it is still to be sent */
	return false;
}

static bool send_entry(struct mirror *mirror, const char *path, const struct stamp *scanned, struct plan *plan,
		       GError **error)
{
	const struct sync_root *root = sync_find_root(mirror, path);
	g_auto(BoxRights) rights = { 0 };
	struct stat st;

	if (!box_act_as_owner(&rights, &root->st, error))
		return false;
	BOX_AUTO_FD int file = open_source(root, path, scanned->mode);

	if (file < 0 && errno == EACCES) {
		sync_note(mirror, "%s cannot be read, and was not sent to the sandbox", path);
		g_hash_table_insert(mirror->unreadable, g_strdup(path), g_memdup2(scanned, sizeof(*scanned)));
		return true;
	}
	if (file < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ||
		       box_fail_errno(error, "cannot open %s", path);
	g_hash_table_remove(mirror->unreadable, path);
	return fstat(file, &st) < 0 || ((st.st_mode ^ scanned->mode) & S_IFMT) ||
	       send_open_entry(mirror, path, file, &st, plan) || box_fail_errno(error, "cannot read %s", path);
}

static void send_plan(struct mirror *mirror, GHashTable *host, struct plan *plan)
{
	for (guint i = plan->gone->len; i-- > 0;) {
		send_change(mirror, (struct file_record){ .kind = FILE_REMOVE }, plan->gone->pdata[i], plan);
		g_hash_table_add(plan->removed, plan->gone->pdata[i]);
	}
	for (guint i = 0; !plan->failure && i < plan->changed->len; i++) {
		const char *path = plan->changed->pdata[i];

		send_entry(mirror, path, stamp_in(host, path), plan, &plan->failure);
	}
}

static void strike_out(const struct file_record *record, const char *path, void *user)
{
	struct plan *plan = user;

	g_hash_table_remove(record->flags == FILE_PUT ? plan->sent : plan->removed, path);
	batch_explain_refusal(record, path, &plan->failure);
}

/*
 * Only a new listing tells the ctimes. An entry that is no longer as it was sent is left looking changed. What has
 * arrived is recorded even if the rest has not, or it would pass for the sandbox's own work.
 */
static void record_plan(struct mirror *mirror, const struct plan *plan, bool listed)
{
	GHashTableIter entries;
	void *path, *value;

	g_hash_table_iter_init(&entries, plan->removed);
	while (g_hash_table_iter_next(&entries, &path, NULL))
		g_hash_table_remove(mirror->agreed, path);
	g_hash_table_iter_init(&entries, plan->sent);
	while (g_hash_table_iter_next(&entries, &path, &value)) {
		const struct baseline *sent = value;
		struct stamp seen = *stamp_in(mirror->remote, path), expected = sent->remote;

		expected.ctime = seen.ctime;
		sync_set(mirror, path, sent->host, listed && stamp_equal(&seen, &expected) ? seen : sent->remote);
	}
}

bool push_changes(struct mirror *mirror, GHashTable *host, GError **error)
{
	g_auto(Plan) plan = make_plan(mirror, host, true);

	if (plan.changed->len + plan.gone->len == 0)
		return true;
	if (plan.bytes > MOST_BYTES)
		return box_fail(error, BOX_TOO_LARGE, "use a smaller workspace, or smaller mounts",
				"there is more than %d GiB to send", (int)(MOST_BYTES >> 30));
	send_plan(mirror, host, &plan);
	bool listed = scan_remote(mirror, strike_out, &plan, error);

	record_plan(mirror, &plan, listed);
	if (!listed || !plan.failure)
		return listed;
	g_propagate_error(error, g_steal_pointer(&plan.failure));
	return false;
}
