#include "box-image/import/import.h"

#include "box-image/import/layout.h"
#include "box-image/store/layer.h"
#include "box-image/store/record.h"
#include "box-image/tree/unpack.h"
#include "common/base/file.h"
#include "common/base/json.h"

enum {
	MAX_THREADS = 4
};

struct importing {
	struct store *store;
	int directory;
	GError *failure; /* the first */
};

static void import_layer(void *layer, void *user)
{
	struct importing *job = user;
	g_autoptr(GError) failure = NULL;

	if (g_atomic_pointer_get(&job->failure) || store_has_layer(job->store, box_json_string(layer, "diff_id")))
		return;
	BOX_AUTO_FD int fd = layout_open(job->directory, box_json_string(layer, "path"), &failure);

	if (fd >= 0)
		g_free(layer_add(job->store, fd, box_json_string(layer, "digest"), box_json_string(layer, "diff_id"),
				 &failure));
	if (failure && g_atomic_pointer_compare_and_exchange(&job->failure, NULL, failure))
		failure = NULL;
}

static bool import_layers(struct store *store, int directory, const json_t *layers, GError **error)
{
	struct importing job = { store, directory, NULL };
	GThreadPool *pool =
		g_thread_pool_new(import_layer, &job, MIN((int)g_get_num_processors(), MAX_THREADS), TRUE, error);

	if (!pool)
		return false;
	for (size_t i = 0; i < json_array_size(layers); i++)
		g_thread_pool_push(pool, json_array_get(layers, i), NULL);
	g_thread_pool_free(pool, FALSE, TRUE);
	if (job.failure)
		g_propagate_error(error, job.failure);
	return !job.failure;
}

static json_t *import_directory(struct store *store, int directory, const char *name, const char *platform,
				GError **error)
{
	g_auto(LayoutImage) image = { 0 };

	if (!layout_read(directory, name, platform, &image, error) ||
	    !import_layers(store, directory, image.layers, error))
		return NULL;
	return record_image(store, &(struct image_source){ name, image.digest, image.manifest, image.config }, error);
}

json_t *import_image(struct store *store, int source, const char *name, const char *platform, GError **error)
{
	struct stat st;

	if (fstat(source, &st) == 0 && S_ISDIR(st.st_mode))
		return import_directory(store, source, name, platform, error);
	/* The index may come last, and the archive is no more to be trusted than a layer. */
	g_autofree char *draft = NULL;
	BOX_AUTO_FD int directory = store_begin_layer(store, &draft, error);
	struct unpacked archive;

	if (directory < 0 || !unpack_layer(source, NULL, directory, &archive, error))
		return NULL;
	g_free(archive.diff_id);
	return import_directory(store, directory, name, platform, error);
}
