#include "box-image/cli/commands.h"
#include "box-image/store/record.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/images/image.h"

static int compare_names(const void *a, const void *b)
{
	return g_strcmp0(box_json_string(*(json_t *const *)a, "name"), box_json_string(*(json_t *const *)b, "name"));
}

static json_t *summarise(const char *store, const json_t *entries)
{
	g_autoptr(GPtrArray) sorted = g_ptr_array_new();
	json_t *images = json_array();

	for (size_t i = 0; i < json_array_size(entries); i++)
		g_ptr_array_add(sorted, json_array_get(entries, i));
	g_ptr_array_sort(sorted, compare_names);
	for (guint i = 0; i < sorted->len; i++) {
		g_autoptr(GError) failure = NULL;
		g_autoptr(BoxImage) image =
			box_image_hold(store, box_json_string(sorted->pdata[i], "name") ?: "", &failure);

		if (image)
			json_array_append_new(images, record_summary(image->entry, image->record));
		else if (!box_error_is(failure, BOX_NOT_FOUND))
			box_warn("%s", failure->message);
	}
	return images;
}

static void print_images(const json_t *images)
{
	g_autoptr(GPtrArray) rows = box_table_new();

	BOX_TABLE_ADD(rows, "NAME", "DIGEST", "SIZE", "ADDED");
	for (size_t i = 0; i < json_array_size(images); i++) {
		const json_t *image = json_array_get(images, i);
		g_autofree char *digest = g_strndup(box_json_string(image, "digest") ?: "", strlen("sha256:") + 12);
		g_autofree char *size = g_format_size(box_json_int(image, "size_bytes"));
		g_autofree char *day = g_strndup(box_json_string(image, "added_at") ?: "", strlen("2026-01-02"));

		BOX_TABLE_ADD(rows, box_json_string(image, "name"), digest, size, day);
	}
	box_print_table(rows);
}

static int run_list(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	g_autofree char *store = box_images_path();
	json_auto_t *entries = box_image_entries(store, error);

	if (!entries)
		return 0;
	json_auto_t *images = summarise(store, entries);

	if (flags->json)
		box_json_print_new(json_pack("{sb sO}", "ok", true, "images", images));
	else
		print_images(images);
	return 0;
}

const struct box_command image_list_command = {
	.name = "image list",
	.summary = "List the images in the store",
	.run = run_list,
};

static void print_image(const json_t *image)
{
	g_autoptr(GPtrArray) rows = box_table_new();
	g_autofree char *size = g_format_size(box_json_int(image, "size_bytes"));
	const json_t *layers = json_object_get(image, "layers");
	const char *key;
	json_t *value;

	json_object_foreach ((json_t *)image, key, value) {
		g_autofree char *text =
			json_is_array(value) ? box_json_dump(value) : g_strdup(json_string_value(value));

		if (text && value != layers)
			BOX_TABLE_ADD(rows, key, text);
	}
	BOX_TABLE_ADD(rows, "size", size);
	for (size_t i = 0; i < json_array_size(layers); i++) {
		g_autofree char *bytes = g_format_size(box_json_int(json_array_get(layers, i), "size_bytes"));
		g_autofree char *text =
			g_strconcat(box_json_string(json_array_get(layers, i), "diff_id"), " ", bytes, NULL);

		BOX_TABLE_ADD(rows, "layer", text);
	}
	box_print_table(rows);
}

static json_t *setting(const struct box_image *image, const char *key)
{
	json_t *list = json_object_get(image->settings, key);

	return json_is_array(list) ? json_incref(list) : json_array();
}

static int run_show(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autofree char *store = box_images_path();
	g_autoptr(BoxImage) image = box_image_hold(store, arguments[0], error);

	if (!image)
		return 0;
	json_auto_t *reply = json_pack("{sb}", "ok", true);

	json_object_update_new(reply, record_summary(image->entry, image->record));
	json_object_update_new(reply, json_pack("{so so so ss? sO?}", "env", setting(image, "Env"), "entrypoint",
						setting(image, "Entrypoint"), "cmd", setting(image, "Cmd"),
						"working_dir", box_json_string(image->settings, "WorkingDir"), "layers",
						json_object_get(image->record, "layers")));
	if (flags->json)
		box_json_print(reply);
	else
		print_image(reply);
	return 0;
}

const struct box_command image_show_command = {
	.name = "image show",
	.arguments = "NAME",
	.summary = "Show an image's digests, settings and layers",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_show,
};
