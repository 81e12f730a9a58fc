#include "common/images/image.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/images/reference.h"
#include "common/settings/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
	MAX_FILE = 32 << 20,
	HOLD_TRIES = 5,
};

char *box_images_path_in(const char *private_path)
{
	return g_build_filename(private_path, "images-1", NULL);
}

char *box_images_path(void)
{
	g_autofree char *private_path = box_private_path();

	return box_images_path_in(private_path);
}

char *box_image_entry_path(const char *name)
{
	/* A name may be longer than a file's. */
	g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);

	return g_build_filename(BOX_IMAGE_NAMES, hash, NULL);
}

static int open_in_store(const char *store, const char *path_in_store, GError **error)
{
	g_autofree char *path = g_build_filename(store, path_in_store, NULL);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	if (fd < 0)
		box_fail_errno(error, "cannot open %s", path);
	return fd;
}

static json_t *parse(const char *store, int fd, const char *path_in_store, GError **error)
{
	g_autoptr(GString) text = box_read_all(fd, MAX_FILE);
	json_t *value = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;

	if (box_is_digest(box_json_string(value, "id")))
		return value;
	json_decref(value);
	box_fail(error, BOX_BAD_IMAGE, "delete that file, and pull or import the image again", "%s/%s is damaged",
		 store, path_in_store);
	return NULL;
}

json_t *box_image_read(const char *store, const char *path_in_store, GError **error)
{
	BOX_AUTO_FD int fd = open_in_store(store, path_in_store, error);

	return fd < 0 ? NULL : parse(store, fd, path_in_store, error);
}

/* What is not there, or has just gone, is no failure. */
static bool forgive_absence(GError *failure, GError **error)
{
	if (!box_error_is(failure, BOX_NOT_FOUND)) {
		g_propagate_error(error, failure);
		return false;
	}
	g_error_free(failure);
	return true;
}

static bool add_entry(const char *store, json_t *entries, const char *path, GError **error)
{
	GError *failure = NULL;
	json_t *entry = box_image_read(store, path, &failure);

	return entry ? json_array_append_new(entries, entry) == 0 : forgive_absence(failure, error);
}

json_t *box_image_entries(const char *store, GError **error)
{
	GError *failure = NULL;
	BOX_AUTO_FD int directory = open_in_store(store, BOX_IMAGE_NAMES, &failure);

	if (directory < 0)
		return forgive_absence(failure, error) ? json_array() : NULL;
	g_autoptr(GPtrArray) files = box_list_directory(directory);
	json_auto_t *entries = json_array();

	if (!files) {
		box_fail_errno(error, "cannot list the images");
		return NULL;
	}
	for (guint i = 0; i < files->len; i++) {
		g_autofree char *path = g_build_filename(BOX_IMAGE_NAMES, files->pdata[i], NULL);

		if (!add_entry(store, entries, path, error))
			return NULL;
	}
	return json_incref(entries);
}

/* `prefix` is what the name must start with. */
static bool add_by_digest(const char *store, json_t *found, const char *prefix, const char *digest, GError **error)
{
	json_auto_t *entries = box_image_entries(store, error);
	json_t *entry;
	size_t i;

	json_array_foreach (entries, i, entry) {
		const char *name = box_json_string(entry, "name") ?: "";
		const char *digests[] = { box_json_string(entry, "id"), box_json_string(entry, "digest") ?: "",
					  box_json_string(entry, "manifest_digest"), NULL };

		if (g_strv_contains(digests, digest) &&
		    (!prefix || (g_str_has_prefix(name, prefix) && strspn(name + strlen(prefix), ":@"))))
			json_array_append(found, entry);
	}
	return entries != NULL;
}

static bool add_by_name(const char *store, json_t *found, const char *text, GError **error)
{
	g_auto(BoxReference) reference = { 0 };

	if (!box_reference_parse(text, &reference, error))
		return false;
	g_autofree char *path = box_image_entry_path(reference.name);
	g_autofree char *repository = g_strconcat(reference.registry, "/", reference.repository, NULL);

	return add_entry(store, found, path, error) &&
	       (json_array_size(found) || !reference.digest ||
		add_by_digest(store, found, repository, reference.digest, error));
}

json_t *box_image_find(const char *store, const char *reference, GError **error)
{
	json_auto_t *found = json_array();

	if (box_is_digest(reference) ? !add_by_digest(store, found, NULL, reference, error)
				     : !add_by_name(store, found, reference, error))
		return NULL;
	if (json_array_size(found))
		return json_incref(found);
	box_fail(error, BOX_NOT_FOUND, "box image list shows what it has", "box's store has no image %s", reference);
	return NULL;
}

static bool hold_record(struct box_image *image, GError **error)
{
	g_autofree char *path = g_build_filename(BOX_IMAGE_RECORDS, box_digest_hex(image->id), NULL);
	struct stat st;

	image->hold = open_in_store(image->store, path, error);
	if (image->hold < 0)
		return false;
	if (TEMP_FAILURE_RETRY(flock(image->hold, LOCK_SH)) < 0 || fstat(image->hold, &st) < 0)
		return box_fail_errno(error, "cannot lock the image %s", image->name);
	if (st.st_nlink == 0)
		return box_fail(error, BOX_NOT_FOUND, NULL, "the image %s has just been removed", image->name);
	image->record = parse(image->store, image->hold, path, error);
	return image->record != NULL;
}

struct box_image *box_image_hold_entry(const char *store, json_t *entry, GError **error)
{
	g_autoptr(BoxImage) image = g_new0(BoxImage, 1);

	image->store = g_strdup(store);
	image->entry = json_incref(entry);
	image->name = box_json_string(entry, "name");
	image->digest = box_json_string(entry, "digest");
	image->id = box_json_string(entry, "id");
	if (!hold_record(image, error))
		return NULL;
	image->config = json_object_get(image->record, "config");
	image->settings = json_object_get(image->config, "config");
	image->layers = box_json_to_strv(json_object_get(image->record, "stack"));
	for (char **layer = image->layers; *layer; layer++) {
		g_autofree char *name = *layer;

		*layer = g_build_filename(store, BOX_IMAGE_LAYERS, name, BOX_LAYER_TREE, NULL);
	}
	return g_steal_pointer(&image);
}

struct box_image *box_image_hold(const char *store, const char *reference, GError **error)
{
	/* Between the two steps, a pull may give the name to a newer image and remove the older. */
	for (int tries = 1;; tries++) {
		GError *failure = NULL;
		json_auto_t *found = box_image_find(store, reference, error);
		struct box_image *image =
			found ? box_image_hold_entry(store, json_array_get(found, 0), &failure) : NULL;

		if (!failure)
			return image;
		if (tries == HOLD_TRIES) {
			g_propagate_error(error, failure);
			return NULL;
		}
		g_error_free(failure);
	}
}

void box_image_release(struct box_image *image)
{
	box_close_fd(&image->hold);
	g_free(image->store);
	g_strfreev(image->layers);
	json_decref(image->entry);
	json_decref(image->record);
	g_free(image);
}
