#include "box-checkpoint/store/store.h"

#include "box-checkpoint/store/hash.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/base/sync.h"
#include "common/base/token.h"
#include "common/settings/layout.h"
#include "common/spec/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define DESCRIPTION "store.json"
#define DAMAGED "damaged"

enum {
	FORMAT = 1,
	MAX_DESCRIPTION = 1 << 20,
	DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
};

char *store_parent_path(void)
{
	g_autofree char *private = box_private_path();

	return g_build_filename(private, "checkpoints-1", NULL);
}

static struct store *store_new(void)
{
	struct store *store = g_new0(struct store, 1);

	store->root = store->objects = store->records = store->workspace = store->staging = -1;
	store->staged = g_hash_table_new_full(hash_bucket, hash_equal, g_free, NULL);
	g_mutex_init(&store->mutex);
	return store;
}

void store_free(struct store *store)
{
	g_auto(BoxRights) rights = { 0 };

	if (!store)
		return;
	box_act_as_self(&rights);
	if (store->staging_name && unlinkat(store->root, store->staging_name, AT_REMOVEDIR) < 0)
		box_remove_tree(store->root, store->staging_name);
	box_close_fd(&store->staging);
	box_close_fd(&store->workspace);
	box_close_fd(&store->records);
	box_close_fd(&store->objects);
	box_close_fd(&store->root);
	g_hash_table_unref(store->staged);
	g_mutex_clear(&store->mutex);
	g_free(store->staging_name);
	g_free(store->workspace_path);
	g_free(store->tenant);
	g_free(store->path);
	g_free(store);
}

static bool is_still_named(int fd, int parent, const char *name)
{
	struct stat held, named;

	return fstat(fd, &held) == 0 && fstatat(parent, name, &named, 0) == 0 && box_same_file(&held, &named);
}

/* Whoever had the lock before may have removed the directory. */
static int make_and_lock(int parent, const char *name, int operation)
{
	for (;;) {
		BOX_AUTO_FD int fd = openat(parent, name, DIRECTORY_FLAGS);

		if (fd < 0 ? errno != ENOENT || (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
			   : flock(fd, operation) < 0)
			return -1;
		if (fd >= 0 && is_still_named(fd, parent, name))
			return g_steal_fd(&fd);
	}
}

int store_staging(struct store *store, GError **error)
{
	g_mutex_lock(&store->mutex);
	if (store->staging < 0) {
		g_autofree char *token = box_token_new();

		g_free(store->staging_name);
		store->staging_name = g_build_filename(STORE_STAGING, token, NULL);
		store->staging = make_and_lock(store->root, store->staging_name, LOCK_EX);
		if (store->staging < 0)
			box_fail_errno(error, "cannot write in %s", store->path);
	}
	int staging = store->staging;

	g_mutex_unlock(&store->mutex);
	return staging;
}

void store_sweep_staging(struct store *store)
{
	BOX_AUTO_FD int parent = box_open_directory(store->root, STORE_STAGING);
	g_autoptr(GPtrArray) names = parent < 0 ? NULL : box_list_directory(parent);

	for (guint i = 0; names && i < names->len; i++) {
		BOX_AUTO_FD int fd = openat(parent, names->pdata[i], DIRECTORY_FLAGS);

		if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
			box_remove_tree(parent, names->pdata[i]);
	}
}

bool store_put_json(struct store *store, int directory, const char *name, const json_t *value, GError **error)
{
	g_autofree char *text = box_json_dump(value);
	int staging = store_staging(store, error);

	if (staging < 0)
		return false;
	BOX_AUTO_FD int fd = openat(staging, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	return (fd >= 0 && box_write_all(fd, text, strlen(text)) && fsync(fd) == 0 &&
		renameat(staging, name, directory, name) == 0 && box_sync_directory(directory)) ||
	       box_fail_errno(error, "cannot write in %s", store->path);
}

static int open_part(struct store *store, const char *name, GError **error)
{
	int fd = mkdirat(store->root, name, 0700) == 0 || errno == EEXIST ? openat(store->root, name, DIRECTORY_FLAGS)
									  : -1;

	if (fd < 0)
		box_fail_errno(error, "cannot open %s/%s", store->path, name);
	return fd;
}

static bool open_parts(struct store *store, GError **error)
{
	BOX_AUTO_FD int staging = open_part(store, STORE_STAGING, error);

	return staging >= 0 && (store->objects = open_part(store, STORE_OBJECTS, error)) >= 0 &&
	       (store->records = open_part(store, STORE_RECORDS, error)) >= 0;
}

static json_t *read_description(const struct store *store)
{
	g_autoptr(GString) text = box_read_at(store->root, DESCRIPTION, MAX_DESCRIPTION);

	return text ? json_loadb(text->str, text->len, 0, NULL) : NULL;
}

static bool check_format(const struct store *store, const json_t *description, GError **error)
{
	return box_json_int(description, "format") == FORMAT ||
	       box_fail(error, BOX_FAILED, "use the box that wrote it",
			"%s/" DESCRIPTION " does not describe a store of format %d", store->path, FORMAT);
}

/* The store's name vouches for all that the description says, so a damaged one is written anew. */
static bool describe(struct store *store, GError **error)
{
	json_auto_t *found = read_description(store);

	if (found)
		return check_format(store, found, error);
	g_autofree char *uri = g_filename_to_uri(store->workspace_path, NULL, NULL);
	json_auto_t *description =
		json_pack("{si so ss}", "format", FORMAT, "tenant", box_json_text(store->tenant), "workspace", uri);

	return store_put_json(store, store->root, DESCRIPTION, description, error) &&
	       (box_sync_path_to(store->root) || box_fail_errno(error, "cannot sync %s", store->path));
}

static bool open_workspace(struct store *store, const struct box_flags *flags, GError **error)
{
	if (!box_choose_tenant(flags->tenant, &store->tenant, error))
		return false;
	store->workspace_path = flags->workspace ? box_mount_check_workspace(flags->workspace, error)
						 : box_mount_default_workspace(store->tenant, error);
	if (!store->workspace_path)
		return false;
	/* The path has been resolved, so a link in it was swapped in since. */
	store->workspace = box_openat2(AT_FDCWD, store->workspace_path, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	return store->workspace >= 0 || box_fail_errno(error, "cannot open the workspace %s", store->workspace_path);
}

static bool open_root(struct store *store, enum store_access access, GError **error)
{
	g_autofree char *key = g_strconcat(store->tenant ?: "", "\n", store->workspace_path, NULL);
	g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);
	g_autofree char *private_path = box_private_path(), *parent_path = store_parent_path();
	BOX_AUTO_FD int private = box_open_private_directory(private_path, error);
	BOX_AUTO_FD int parent = private < 0 ? -1 : box_open_private_directory(parent_path, error);

	store->path = g_build_filename(parent_path, name, NULL);
	if (parent < 0)
		return false;
	store->root = make_and_lock(parent, name, access == STORE_SHARED ? LOCK_SH : LOCK_EX);
	return store->root >= 0 || box_fail_errno(error, "cannot open %s", store->path);
}

struct store *store_open(const struct box_flags *flags, enum store_access access, GError **error)
{
	g_autoptr(Store) store = store_new();

	if (!open_workspace(store, flags, error) || !open_root(store, access, error) || !open_parts(store, error) ||
	    !describe(store, error))
		return NULL;
	return g_steal_pointer(&store);
}

static bool lock_existing(struct store *store, GError **error)
{
	store->root = open(store->path, DIRECTORY_FLAGS);
	if (store->root < 0)
		return box_fail_errno(error, "cannot open %s", store->path);
	return store_try_exclusive(store) || box_fail(error, BOX_BUSY, "try again", "%s is in use", store->path);
}

static bool learn_description(struct store *store, GError **error)
{
	json_auto_t *description = read_description(store);

	store->tenant = g_strdup(box_json_string(description, "tenant"));
	store->workspace_path = g_filename_from_uri(box_json_string(description, "workspace") ?: "", NULL, NULL);
	return check_format(store, store->workspace_path ? description : NULL, error);
}

struct store *store_open_path(const char *path, GError **error)
{
	g_autoptr(Store) store = store_new();

	store->path = g_strdup(path);
	if (!lock_existing(store, error) || !learn_description(store, error) || !open_parts(store, error))
		return NULL;
	return g_steal_pointer(&store);
}

bool store_try_exclusive(struct store *store)
{
	return flock(store->root, LOCK_EX | LOCK_NB) == 0 && is_still_named(store->root, AT_FDCWD, store->path);
}

void store_mark_damaged(struct store *store, bool damaged)
{
	g_auto(BoxRights) rights = { 0 };

	box_act_as_self(&rights);
	if (damaged)
		mknodat(store->root, DAMAGED, S_IFREG | 0600, 0);
	else
		unlinkat(store->root, DAMAGED, 0);
}

bool store_is_marked_damaged(const struct store *store)
{
	return faccessat(store->root, DAMAGED, F_OK, 0) == 0;
}
