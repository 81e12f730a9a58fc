#include "box-image/cli/commands.h"
#include "box-image/store/garbage.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/images/image.h"

#include <stdio.h>
#include <unistd.h>

/* Adds to the reply, and prints it. */
static void collect(struct store *store, bool everything, json_t *reply, bool as_json, GError **error)
{
	struct garbage found = { 0 };

	if (!garbage_collect(store, everything, &found, error))
		return;
	g_autofree char *size = g_format_size(found.bytes);

	json_object_update_new(reply, json_pack("{si sI si}", "removed_layers", found.layers, "freed_bytes",
						(json_int_t)found.bytes, "images_in_use", found.images_in_use));
	if (as_json) {
		box_json_print(reply);
		return;
	}
	printf("freed %s\n", size);
	if (found.images_in_use)
		printf("sandboxes still use %d of the removed images; run box image prune when they have ended\n",
		       found.images_in_use);
}

/* All or, if one is not there, none. */
static bool remove_names(struct store *store, char **references, json_t *removed, GError **error)
{
	BOX_AUTO_FD int lock = store_lock(store, error);

	for (; lock >= 0 && *references; references++) {
		json_auto_t *found = box_image_find(store->path, *references, error);

		if (!found)
			return false;
		for (size_t i = 0; i < json_array_size(found); i++) {
			const char *name = box_json_string(json_array_get(found, i), "name") ?: "";

			if (!box_json_contains(removed, name))
				json_array_append_new(removed, json_string(name));
		}
	}
	for (size_t i = 0; i < json_array_size(removed); i++) {
		const char *name = json_string_value(json_array_get(removed, i));
		g_autofree char *path = box_image_entry_path(name);

		if (unlinkat(store->root, path, 0) < 0)
			return box_fail_errno(error, "cannot remove %s", name);
	}
	return lock >= 0;
}

static int run_remove(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autoptr(Store) store = store_open_to_remove(error);
	json_auto_t *removed = json_array(), *reply = json_pack("{sb sO}", "ok", true, "removed", removed);

	if (!store || !remove_names(store, arguments, removed, error))
		return 0;
	for (size_t i = 0; !flags->json && i < json_array_size(removed); i++)
		printf("%s: removed\n", json_string_value(json_array_get(removed, i)));
	collect(store, false, reply, flags->json, error);
	return 0;
}

const struct box_command image_remove_command = {
	.name = "image remove",
	.arguments = "NAME...",
	.summary = "Remove images, and the layers that nothing else uses",
	.min_arguments = 1,
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_remove,
};

static int run_prune(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	g_autoptr(Store) store = store_open_to_remove(error);
	json_auto_t *reply = json_pack("{sb}", "ok", true);

	if (store)
		collect(store, true, reply, flags->json, error);
	return 0;
}

const struct box_command image_prune_command = {
	.name = "image prune",
	.summary = "Remove the layers and downloads that no image or sandbox uses",
	.run = run_prune,
};
