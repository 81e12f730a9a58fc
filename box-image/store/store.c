#include "box-image/store/store.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/sync.h"
#include "common/base/token.h"
#include "common/images/image.h"
#include "common/images/reference.h"
#include "common/settings/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define TEMPORARY "tmp"
#define DOWNLOADS "downloads"

enum {
	DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC
};

/* Fails with ENOENT also if the directory lost its name while this waited for the lock. */
static int open_locked(int parent, const char *path, int operation)
{
	BOX_AUTO_FD int fd = openat(parent, path, DIRECTORY_FLAGS);
	struct stat opened, named;

	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, operation)) < 0 || fstat(fd, &opened) < 0 ||
	    fstatat(parent, path, &named, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	errno = ENOENT;
	return box_same_file(&opened, &named) ? g_steal_fd(&fd) : -1;
}

static char *temporary_path(void)
{
	g_autofree char *token = box_token_new();

	return g_build_filename(TEMPORARY, token, NULL);
}

static bool open_directories(struct store *store, GError **error)
{
	const char *const parts[] = { BOX_IMAGE_NAMES, BOX_IMAGE_RECORDS, BOX_IMAGE_LAYERS, TEMPORARY, DOWNLOADS };
	g_autofree char *private_path = box_private_path();
	BOX_AUTO_FD int private = box_open_private_directory(private_path, error);

	if (private < 0 || (store->root = box_open_private_directory(store->path, error)) < 0)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		if (mkdirat(store->root, parts[i], 0700) < 0 && errno != EEXIST)
			return box_fail_errno(error, "cannot make %s/%s", store->path, parts[i]);
	store->downloads = openat(store->root, DOWNLOADS, DIRECTORY_FLAGS);
	return store->downloads >= 0 || box_fail_errno(error, "cannot open %s/" DOWNLOADS, store->path);
}

struct store *store_open_to_remove(GError **error)
{
	g_autoptr(Store) store = g_new0(Store, 1);

	store->root = store->scratch = store->downloads = -1;
	store->path = box_images_path();
	store->pins = g_array_new(FALSE, FALSE, sizeof(int));
	g_mutex_init(&store->mutex);
	return open_directories(store, error) ? g_steal_pointer(&store) : NULL;
}

static bool make_scratch(struct store *store, GError **error)
{
	/* Until it is locked, another process may sweep it away. */
	do {
		g_free(store->scratch_name);
		store->scratch_name = temporary_path();
		if (mkdirat(store->root, store->scratch_name, 0700) < 0)
			break;
		store->scratch = open_locked(store->root, store->scratch_name, LOCK_EX);
	} while (store->scratch < 0 && errno == ENOENT);
	return store->scratch >= 0 || box_fail_errno(error, "cannot write in %s", store->path);
}

struct store *store_open(GError **error)
{
	g_autoptr(Store) store = store_open_to_remove(error);

	if (!store)
		return NULL;
	store_sweep(store, NULL); /* what stays is for `prune` to report */
	return make_scratch(store, error) ? g_steal_pointer(&store) : NULL;
}

void store_close(struct store *store)
{
	if (store->scratch >= 0)
		box_remove_tree(store->root, store->scratch_name);
	for (guint i = 0; i < store->pins->len; i++)
		close(g_array_index(store->pins, int, i));
	g_array_unref(store->pins);
	box_close_fd(&store->scratch);
	box_close_fd(&store->downloads);
	box_close_fd(&store->root);
	g_mutex_clear(&store->mutex);
	g_free(store->scratch_name);
	g_free(store->path);
	g_free(store);
}

bool store_sweep(struct store *store, GError **error)
{
	BOX_AUTO_FD int directory = openat(store->root, TEMPORARY, DIRECTORY_FLAGS);
	g_autoptr(GPtrArray) names = directory < 0 ? NULL : box_list_directory(directory);

	if (!names)
		return box_fail_errno(error, "cannot list %s/" TEMPORARY, store->path);
	for (guint i = 0; i < names->len; i++) {
		BOX_AUTO_FD int abandoned = open_locked(directory, names->pdata[i], LOCK_EX | LOCK_NB);

		if (abandoned >= 0 && !box_remove_tree(directory, names->pdata[i]))
			return box_fail_errno(error, "cannot remove %s/" TEMPORARY "/%s", store->path,
					      (char *)names->pdata[i]);
	}
	return true;
}

static void keep_pin(struct store *store, int fd)
{
	g_mutex_lock(&store->mutex);
	g_array_append_val(store->pins, fd);
	g_mutex_unlock(&store->mutex);
}

bool store_pin(struct store *store, const char *name)
{
	g_autofree char *path = g_build_filename(BOX_IMAGE_LAYERS, name, NULL);
	int fd = open_locked(store->root, path, LOCK_SH);

	if (fd >= 0)
		keep_pin(store, fd);
	return fd >= 0;
}

bool store_has_layer(struct store *store, const char *diff_id)
{
	return box_is_digest(diff_id) && store_pin(store, box_digest_hex(diff_id));
}

int store_begin_layer(struct store *store, char **draft, GError **error)
{
	*draft = box_token_new();
	g_autofree char *tree = g_build_filename(*draft, BOX_LAYER_TREE, NULL);
	int fd = -1;

	if (mkdirat(store->scratch, *draft, 0700) < 0 || mkdirat(store->scratch, tree, 0700) < 0 ||
	    fchmodat(store->scratch, tree, 0755, 0) < 0 || (fd = openat(store->scratch, tree, DIRECTORY_FLAGS)) < 0)
		box_fail_errno(error, "cannot write in %s", store->path);
	return fd;
}

bool store_finish_layer(struct store *store, const char *draft, const char *name, GError **error)
{
	g_autofree char *path = g_build_filename(BOX_IMAGE_LAYERS, name, NULL);
	BOX_AUTO_FD int pin = open_locked(store->scratch, draft, LOCK_SH);

	/* Nothing checks a layer again, so a power cut must not leave its name on empty files. */
	if (pin < 0 || syncfs(pin) < 0)
		return box_fail_errno(error, "cannot write in %s", store->path);
	while (renameat(store->scratch, draft, store->root, path) < 0) {
		if (errno != ENOTEMPTY && errno != EEXIST)
			return box_fail_errno(error, "cannot make %s/%s", store->path, path);
		if (store_pin(store, name)) /* another process was quicker */
			return true;
		if (errno != ENOENT)
			return box_fail_errno(error, "cannot open %s/%s", store->path, path);
	}
	keep_pin(store, g_steal_fd(&pin));
	return true;
}

bool store_discard_layer(struct store *store, const char *name)
{
	g_autofree char *path = g_build_filename(BOX_IMAGE_LAYERS, name, NULL), *trash = temporary_path();
	BOX_AUTO_FD int unused = open_locked(store->root, path, LOCK_EX | LOCK_NB);

	return unused >= 0 && renameat(store->root, path, store->root, trash) == 0;
}

int store_lock(struct store *store, GError **error)
{
	int fd = open_locked(store->root, ".", LOCK_EX);

	if (fd < 0)
		box_fail_errno(error, "cannot lock %s", store->path);
	return fd;
}

bool store_write(struct store *store, const char *path, const json_t *value, GError **error)
{
	g_autofree char *draft = box_token_new(), *text = box_json_dump(value), *folder = g_path_get_dirname(path);
	BOX_AUTO_FD int fd = openat(store->scratch, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	BOX_AUTO_FD int directory = fd < 0 ? -1 : box_open_directory(store->root, folder);

	return (directory >= 0 && box_write_all(fd, text, strlen(text)) && fsync(fd) == 0 &&
		renameat(store->scratch, draft, store->root, path) == 0 && box_sync_directory(directory)) ||
	       box_fail_errno(error, "cannot write %s/%s", store->path, path);
}
