#include "box-image/store/layer.h"

#include "box-image/tree/unpack.h"
#include "common/base/file.h"
#include "common/images/image.h"
#include "common/images/reference.h"

#define FACTS "layer.json"

static bool fill(struct store *store, const char *draft, const struct unpacked *layer, const char *diff_id,
		 GError **error)
{
	if (!box_is_digest(layer->diff_id) || (diff_id && !g_str_equal(diff_id, layer->diff_id)))
		return box_fail(error, BOX_CHECKSUM_MISMATCH, "get the image again",
				"its tar has the digest %.71s, which is not the one in the image's config",
				layer->diff_id);
	g_autofree char *path = g_build_filename(store->scratch_name, draft, FACTS, NULL);
	json_auto_t *facts = json_pack("{ss sI sb}", "id", layer->diff_id, "size_bytes", (json_int_t)layer->size_bytes,
				       "has_marks", layer->has_marks);

	return store_write(store, path, facts, error) &&
	       store_finish_layer(store, draft, box_digest_hex(layer->diff_id), error);
}

char *layer_add(struct store *store, int fd, const char *digest, const char *diff_id, GError **error)
{
	g_autofree char *draft = NULL;
	BOX_AUTO_FD int tree = store_begin_layer(store, &draft, error);
	struct unpacked layer = { 0 };

	if (tree < 0 || !unpack_layer(fd, digest, tree, &layer, error) || !fill(store, draft, &layer, diff_id, error)) {
		g_prefix_error(error, "layer %s: ", digest ?: diff_id ?: "of the changes");
		g_clear_pointer(&layer.diff_id, g_free);
	}
	box_remove_tree(store->scratch, draft);
	return layer.diff_id;
}

json_t *layer_facts(const struct store *store, const char *diff_id, GError **error)
{
	g_autofree char *path = g_build_filename(BOX_IMAGE_LAYERS, box_digest_hex(diff_id), FACTS, NULL);

	return box_image_read(store->path, path, error);
}
