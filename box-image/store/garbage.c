#include "box-image/store/garbage.h"

#include "box-image/store/layer.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/sync.h"
#include "common/images/image.h"
#include "common/images/reference.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* Sets of files' names. */
struct marks {
	json_t *named, *needed, *orphaned;
};

/* Returns the file's size, or -1 if it stays. */
static off_t unlink_unless_locked(int directory, const char *name)
{
	BOX_AUTO_FD int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &st) == 0 && unlinkat(directory, name, 0) == 0
		       ? st.st_size
		       : -1;
}

static GPtrArray *list(struct store *store, const char *part, GError **error)
{
	BOX_AUTO_FD int directory = box_open_directory(store->root, part);
	GPtrArray *names = directory < 0 ? NULL : box_list_directory(directory);

	if (!names)
		box_fail_errno(error, "cannot list %s/%s", store->path, part);
	return names;
}

/* So that no power cut brings back what refers to something that has gone since. */
static bool sync_part(struct store *store, const char *part, GError **error)
{
	BOX_AUTO_FD int directory = box_open_directory(store->root, part);

	return (directory >= 0 && box_sync_directory(directory)) ||
	       box_fail_errno(error, "cannot write %s/%s", store->path, part);
}

static bool mark_names(const struct store *store, struct marks *marks, GError **error)
{
	json_auto_t *entries = box_image_entries(store->path, error);

	for (size_t i = 0; i < json_array_size(entries); i++)
		json_object_set(marks->named, box_digest_hex(box_json_string(json_array_get(entries, i), "id")),
				json_true());
	return entries != NULL;
}

static void mark_layers(json_t *set, const json_t *record)
{
	g_auto(GStrv) names = box_json_to_strv(json_object_get(record, "uses"));

	for (char **name = names; *name; name++)
		json_object_set(set, *name, json_true());
}

static bool collect_records(struct store *store, struct marks *marks, struct garbage *found, GError **error)
{
	g_autoptr(GPtrArray) names = list(store, BOX_IMAGE_RECORDS, error);

	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *path = g_build_filename(BOX_IMAGE_RECORDS, names->pdata[i], NULL);
		g_autoptr(GError) failure = NULL;
		json_auto_t *record = box_image_read(store->path, path, &failure);
		bool named = json_object_get(marks->named, names->pdata[i]);
		bool removed = !named && unlink_unless_locked(store->root, path) >= 0;

		if (!record && !removed) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return false;
		}
		mark_layers(removed ? marks->orphaned : marks->needed, record);
		found->images += removed;
		found->images_in_use += !named && !removed;
	}
	return names != NULL;
}

static bool collect_layers(struct store *store, const struct marks *marks, bool everything, struct garbage *found,
			   GError **error)
{
	g_autoptr(GPtrArray) names = list(store, BOX_IMAGE_LAYERS, error);

	for (guint i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];

		if (json_object_get(marks->needed, name) || !(everything || json_object_get(marks->orphaned, name)))
			continue;
		g_autofree char *diff_id = g_strconcat("sha256:", name, NULL);
		json_auto_t *facts = layer_facts(store, diff_id, NULL); /* a patch has none */

		if (store_discard_layer(store, name)) {
			found->layers += facts != NULL;
			found->bytes += box_json_int(facts, "size_bytes");
		} else if (errno != EWOULDBLOCK) {
			return box_fail_errno(error, "cannot remove the layer %s", name);
		}
	}
	return names != NULL;
}

static void collect_downloads(struct store *store, struct garbage *found)
{
	g_autoptr(GPtrArray) names = box_list_directory(store->downloads);

	for (guint i = 0; names && i < names->len; i++) {
		off_t size = unlink_unless_locked(store->downloads, names->pdata[i]);

		found->bytes += MAX(size, 0);
	}
}

bool garbage_collect(struct store *store, bool everything, struct garbage *found, GError **error)
{
	json_auto_t *named = json_object(), *needed = json_object(), *orphaned = json_object();
	struct marks marks = { named, needed, orphaned };
	BOX_AUTO_FD int lock = store_lock(store, error);

	if (lock < 0 || !mark_names(store, &marks, error) || !sync_part(store, BOX_IMAGE_NAMES, error) ||
	    !collect_records(store, &marks, found, error) || !sync_part(store, BOX_IMAGE_RECORDS, error) ||
	    !collect_layers(store, &marks, everything, found, error) || !sync_part(store, BOX_IMAGE_LAYERS, error))
		return false;
	box_close_fd(&lock);
	if (everything)
		collect_downloads(store, found);
	return store_sweep(store, error);
}
