/* A round of synchronising: mounts first, then the sandbox's changes, then the host's. */
#include "box-exec/backends/remote/mirror.h"

#include "box-exec/backends/remote/batch.h"
#include "box-exec/backends/remote/pull.h"
#include "box-exec/backends/remote/push.h"
#include "box-exec/backends/remote/scan.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>

enum {
	LONGEST_STEP_SEC = 300 /* of box-init's, such as removing a tree */
};

static GPtrArray *new_mounts(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)box_mount_free);
}

static void *copy_mount(const void *original, void *user G_GNUC_UNUSED)
{
	const struct box_mount *mount = original;

	return box_mount_new(mount->source, mount->target, mount->writable);
}

struct mirror *mirror_new(const struct remote_sandbox *sandbox, int socket, const char *scratch, GError **error)
{
	struct timeval patience = { .tv_sec = sandbox->lease_sec + LONGEST_STEP_SEC };
	struct mirror *mirror = g_new(struct mirror, 1);

	*mirror = (struct mirror){
		.sandbox = sandbox,
		.in = fdopen(socket, "r"),
		.out = fdopen(fcntl(socket, F_DUPFD_CLOEXEC, 0), "w"),
		.scratch = open(scratch, O_PATH | O_DIRECTORY | O_CLOEXEC),
		.mounts = new_mounts(),
		.agreed = path_table_new(),
		.remote = path_table_new(),
		.unreadable = path_table_new(),
	};
	if (mirror->in && mirror->out && mirror->scratch >= 0 &&
	    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
	    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0)
		return mirror;
	box_fail_errno(error, "cannot prepare to copy files through %s", scratch);
	mirror_free(mirror);
	return NULL;
}

void mirror_free(struct mirror *mirror)
{
	g_ptr_array_unref(mirror->mounts);
	g_hash_table_unref(mirror->agreed);
	g_hash_table_unref(mirror->remote);
	g_hash_table_unref(mirror->unreadable);
	g_clear_pointer(&mirror->in, fclose);
	g_clear_pointer(&mirror->out, fclose);
	box_close_fd(&mirror->scratch);
	g_free(mirror);
}

/* Bringing one back safely takes a rename, in a directory that was not given. */
bool mirror_check_mount(const struct box_mount *mount, GError **error)
{
	struct stat st;

	return stat(mount->source, &st) < 0 || S_ISDIR(st.st_mode) || (S_ISREG(st.st_mode) && !mount->writable) ||
	       box_fail(error, BOX_BAD_MOUNT, "mount its directory instead",
			"cannot mount %s: a remote sandbox takes directories, and files that are read-only",
			mount->source);
}

GPtrArray *mirror_list_mounts(const struct box_spec *spec)
{
	g_autofree char *skills = g_build_filename(spec->workspace_target, BOX_SKILLS_DIRECTORY, NULL);
	GPtrArray *mounts = new_mounts();

	g_ptr_array_add(mounts, box_mount_new(spec->workspace ?: "", spec->workspace_target, spec->workspace_writable));
	g_ptr_array_add(mounts, box_mount_new("", skills, false));
	g_ptr_array_extend(mounts, spec->mounts, copy_mount, NULL);
	return mounts;
}

static void free_root(void *root)
{
	box_close_fd(&((struct sync_root *)root)->fd);
	g_free(root);
}

/* By name each time, since an update replaces a skill's directory. */
static bool open_root(struct mirror *mirror, const struct box_mount *mount, GError **error)
{
	struct sync_root *root = g_new0(struct sync_root, 1);
	int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | (mount->writable ? O_DIRECTORY : 0);

	root->mount = mount;
	root->fd = -1;
	g_hash_table_insert(mirror->roots, mount->target, root);
	if (!*mount->source)
		return true;
	root->fd = box_openat2(AT_FDCWD, mount->source, flags, 0, RESOLVE_NO_SYMLINKS);
	if (root->fd < 0 && errno == ENOENT && !mount->writable)
		return true;
	return (root->fd >= 0 && fstat(root->fd, &root->st) == 0) ||
	       box_fail_errno(error, "cannot open %s", mount->source);
}

static gboolean is_beneath(void *path, void *value G_GNUC_UNUSED, void *target)
{
	return box_path_beneath(path, target) != NULL;
}

static gboolean is_same_mount(const void *a, const void *b)
{
	return box_mount_equal(a, b);
}

/* A mount hides what was at its target, so that goes. Returns whether there was any. */
static bool clear_others(struct mirror *mirror, const GPtrArray *mounts, const GPtrArray *kept)
{
	bool any = false;

	for (guint i = 0; i < mounts->len; i++) {
		const struct box_mount *mount = mounts->pdata[i];

		if (g_ptr_array_find_with_equal_func((GPtrArray *)kept, mount, is_same_mount, NULL))
			continue;
		g_hash_table_foreach_remove(mirror->agreed, is_beneath, mount->target);
		file_record_write(mirror->out, (struct file_record){ .kind = FILE_CLEAR }, mount->target);
		any = true;
	}
	return any;
}

/* Starts a batch, unless the sandbox has these mounts already. */
static bool ask_for_mounts(struct mirror *mirror, const GPtrArray *mounts)
{
	struct file_record make = { FILE_TARGET, .uid = mirror->sandbox->uid, .gid = mirror->sandbox->gid };
	bool any_gone = clear_others(mirror, mirror->mounts, mounts);

	if (!clear_others(mirror, mounts, mirror->mounts) && !any_gone)
		return false;
	for (guint i = 0; i < mounts->len; i++) {
		const struct box_mount *mount = mounts->pdata[i];

		if (mount->writable || i == 0)
			file_record_write(mirror->out, make, mount->target);
	}
	return true;
}

static void keep_refusal(const struct file_record *record, const char *path, void *error)
{
	batch_explain_refusal(record, path, error);
}

/* Ends that batch with a listing. */
static bool adopt_mounts(struct mirror *mirror, const GPtrArray *mounts, GError **error)
{
	g_autoptr(GPtrArray) before = g_steal_pointer(&mirror->mounts);
	g_autoptr(GError) refusal = NULL;

	mirror->mounts = new_mounts();
	g_ptr_array_extend(mirror->mounts, (GPtrArray *)mounts, copy_mount, NULL);
	mirror->listing_digest = 0;
	bool listed = scan_remote(mirror, keep_refusal, &refusal, error);

	if (!refusal)
		return listed;
	g_ptr_array_unref(mirror->mounts);
	mirror->mounts = g_steal_pointer(&before);
	mirror->is_watched = false;
	g_clear_error(error);
	g_propagate_error(error, g_steal_pointer(&refusal));
	return false;
}

/* After a listing. `host` is a scan from before it, or NULL. */
static bool exchange(struct mirror *mirror, enum mirror_aim aim, GHashTable *host, GError **error)
{
	g_autoptr(GHashTable) rescanned = NULL;
	g_autoptr(GError) unstored = NULL;
	bool touched = !host;

	pull_changes(mirror, &touched, &unstored);
	if (aim != MIRROR_FETCH_ONLY) {
		if (touched)
			host = rescanned = scan_host(mirror, error);
		if (!host || !push_changes(mirror, host, error))
			return false;
	}
	/* A command may start all the same, or none could remove the cause. */
	if (aim == MIRROR_SEND || !unstored)
		return true;
	g_propagate_error(error, g_steal_pointer(&unstored));
	return false;
}

/* Nothing can be sent safely to a sandbox that cannot be listed, but only a command can remove the cause. */
static bool do_without_listing(struct mirror *mirror, const GError *cause, GError **error)
{
	g_autoptr(GHashTable) host = scan_host(mirror, error);

	if (host && push_is_needed(mirror, host))
		sync_note(mirror, "the host's changes had not been sent when the command ran: %s", cause->message);
	return host != NULL;
}

static bool run_round(struct mirror *mirror, const GPtrArray *mounts, enum mirror_aim aim, GError **error)
{
	if (ask_for_mounts(mirror, mounts))
		return adopt_mounts(mirror, mounts, error) && exchange(mirror, aim, NULL, error);
	bool must_list = aim != MIRROR_SEND || !mirror->is_watched || batch_has_news(mirror);
	g_autoptr(GHashTable) host = must_list ? NULL : scan_host(mirror, error);
	g_autoptr(GError) unlisted = NULL;

	if (!must_list && (!host || !push_is_needed(mirror, host)))
		return host != NULL;
	if (scan_remote(mirror, NULL, NULL, &unlisted))
		return exchange(mirror, aim, host, error);
	if (aim == MIRROR_SEND && !box_error_is(unlisted, BOX_SESSION_LOST))
		return do_without_listing(mirror, unlisted, error);
	g_propagate_error(error, g_steal_pointer(&unlisted));
	return false;
}

bool mirror_sync(struct mirror *mirror, const GPtrArray *mounts, const GPtrArray *guards, enum mirror_aim aim,
		 GString *notes, GError **error)
{
	bool done = true;

	mirror->roots = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_root);
	mirror->unlinked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	mirror->notes = notes;
	mirror->guards = guards;
	for (guint i = 0; done && i < mounts->len; i++)
		done = open_root(mirror, mounts->pdata[i], error);
	done = done && run_round(mirror, mounts, aim, error);
	g_clear_pointer(&mirror->unlinked, g_hash_table_unref);
	g_clear_pointer(&mirror->roots, g_hash_table_unref);
	mirror->notes = NULL;
	mirror->guards = NULL;
	if (!done)
		g_prefix_error(error, "cannot synchronise files with %s: ", mirror->sandbox->name);
	return done;
}
