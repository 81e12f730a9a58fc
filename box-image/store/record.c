#include "box-image/store/record.h"

#include "box-image/store/garbage.h"
#include "box-image/store/layer.h"
#include "box-image/store/manifest.h"
#include "box-image/tree/patch.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/images/image.h"
#include "common/images/reference.h"

#include <fcntl.h>
#include <unistd.h>

static char *tree_path(const char *layer_name)
{
	return g_build_filename(BOX_IMAGE_LAYERS, layer_name, BOX_LAYER_TREE, NULL);
}

/* Sets *needed, and if so stores the patch of the stack's top layer. */
static bool make_patch(struct store *store, const json_t *stack, const char *name, bool *needed, GError **error)
{
	g_autoptr(GPtrArray) trees = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *draft = NULL;
	BOX_AUTO_FD int root = store_begin_layer(store, &draft, error);
	g_auto(Tree) patch = { .root = root };

	for (size_t i = 0; i < json_array_size(stack); i++)
		g_ptr_array_add(trees, tree_path(json_string_value(json_array_get(stack, i))));
	g_ptr_array_add(trees, g_build_filename(store->scratch_name, draft, BOX_LAYER_TREE, NULL));
	if (root < 0 || !patch_write(store->root, trees, &patch, error))
		return false;
	*needed = patch.entries > 0;
	return !*needed || store_finish_layer(store, draft, name, error);
}

static void use(json_t *record, const char *name)
{
	json_array_append_new(json_object_get(record, "stack"), json_string(name));
	json_array_append_new(json_object_get(record, "uses"), json_string(name));
}

/* A patch is named after all that lies below it. */
static bool stack_patch(struct store *store, json_t *record, GError **error)
{
	g_autofree char *below = box_json_join(json_object_get(record, "uses"), " ");
	g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, below, -1);
	g_autofree char *name = g_strconcat("patch-", hash, NULL);
	bool needed = true;

	if (!store_pin(store, name) && !make_patch(store, json_object_get(record, "stack"), name, &needed, error))
		return false;
	if (needed)
		use(record, name);
	return true;
}

static bool stack_layer(struct store *store, json_t *record, const char *diff_id, GError **error)
{
	const char *name = box_digest_hex(diff_id);
	g_autofree char *tree = tree_path(name);
	json_auto_t *facts = layer_facts(store, diff_id, error);
	json_t *stack = json_object_get(record, "stack"), *size = json_object_get(record, "size_bytes");

	if (!facts)
		return false;
	if (!box_json_contains(json_object_get(record, "uses"), name))
		json_integer_set(size, json_integer_value(size) + box_json_int(facts, "size_bytes"));
	json_array_append_new(json_object_get(record, "layers"), json_pack("{ss sI}", "diff_id", diff_id, "size_bytes",
									   box_json_int(facts, "size_bytes")));
	/* overlayfs ignores an opaque root, and takes no directory twice. The upper of two covers the lower whole. */
	bool hides_all = tree_has_mark(store->root, tree, TREE_OPAQUE);

	for (size_t i = json_array_size(stack); i-- > 0;)
		if (hides_all || g_str_equal(json_string_value(json_array_get(stack, i)), name))
			json_array_remove(stack, i);
	use(record, name);
	return !box_json_bool(facts, "has_marks") || stack_patch(store, record, error);
}

static json_t *make_record(struct store *store, const struct image_source *source, GError **error)
{
	json_auto_t *manifest = source->manifest ? manifest_parse(source->manifest, NULL, error) : NULL;

	if (source->manifest && (!manifest || !manifest_check(manifest, error)))
		return NULL;
	json_auto_t *config =
		manifest_parse(source->config, box_json_string(json_object_get(manifest, "config"), "digest"), error);
	const json_t *diff_ids = config ? manifest_diff_ids(config, manifest, error) : NULL;

	if (!diff_ids)
		return NULL;
	g_autofree char *id = manifest_digest_of(source->config);
	json_auto_t *record = json_pack("{ss si s[] s[] s[] sO}", "id", id, "size_bytes", 0, "layers", "stack", "uses",
					"config", config);

	for (size_t i = 0; i < json_array_size(diff_ids); i++) {
		const char *diff_id = json_string_value(json_array_get(diff_ids, i));

		if (!stack_layer(store, record, diff_id, error)) {
			g_prefix_error(error, "layer %s: ", diff_id);
			return NULL;
		}
	}
	return json_incref(record);
}

static json_t *make_entry(const char *name, const struct image_source *source, const char *id)
{
	g_autofree char *digest = manifest_digest_of(source->manifest ?: source->config);
	g_autofree char *now = box_timestamp(g_get_real_time());

	return json_pack("{ss ss ss* ss ss}", "name", name, "digest", source->digest ?: digest, "manifest_digest",
			 source->manifest ? digest : NULL, "id", id, "added_at", now);
}

static bool publish(struct store *store, const json_t *entry, const json_t *record, GError **error)
{
	g_autofree char *record_path =
		g_build_filename(BOX_IMAGE_RECORDS, box_digest_hex(box_json_string(entry, "id")), NULL);
	g_autofree char *entry_path = box_image_entry_path(box_json_string(entry, "name"));
	BOX_AUTO_FD int lock = store_lock(store, error);

	/* A record is never replaced: sandboxes have their locks on it. */
	return lock >= 0 &&
	       (faccessat(store->root, record_path, F_OK, AT_EACCESS) == 0 ||
		store_write(store, record_path, record, error)) &&
	       store_write(store, entry_path, entry, error);
}

json_t *record_image(struct store *store, const struct image_source *source, GError **error)
{
	g_auto(BoxReference) reference = { 0 };
	json_auto_t *record =
		box_reference_parse(source->name, &reference, error) ? make_record(store, source, error) : NULL;

	if (!record)
		return NULL;
	json_auto_t *entry = make_entry(reference.name, source, box_json_string(record, "id"));
	g_autoptr(GError) failure = NULL;

	if (reference.digest && g_strcmp0(reference.digest, box_json_string(entry, "digest")) != 0 &&
	    g_strcmp0(reference.digest, box_json_string(entry, "manifest_digest")) != 0) {
		box_fail(error, BOX_CHECKSUM_MISMATCH, "give it a name with a tag",
			 "the image has the digest %s, so it cannot be %s", box_json_string(entry, "digest"),
			 reference.name);
		return NULL;
	}
	if (!publish(store, entry, record, error))
		return NULL;
	if (!garbage_collect(store, false, &(struct garbage){ 0 }, &failure))
		box_warn("%s", failure->message);
	return record_summary(entry, record);
}

json_t *record_summary(const json_t *entry, const json_t *record)
{
	const json_t *config = json_object_get(record, "config");
	const char *variant = box_json_string(config, "variant");
	g_autofree char *platform = g_strjoin("/", "linux", box_json_string(config, "architecture") ?: "unknown",
					      variant && *variant ? variant : NULL, NULL);
	json_t *summary = json_deep_copy(entry);

	json_object_update_new(summary,
			       json_pack("{sI ss ss?}", "size_bytes", box_json_int(record, "size_bytes"), "platform",
					 platform, "created_at", box_json_string(config, "created")));
	return summary;
}
