/* An image's index, manifest or config. */
#include "box-image/store/manifest.h"
#include "common/base/json.h"
#include "common/images/reference.h"
#include "tests/fuzz/fuzz.h"

/* A digest becomes the name of a file, and part of a URL. */
static void check_descriptor(const json_t *descriptor)
{
	g_assert_true(box_is_digest(box_json_string(descriptor, "digest")));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GString) bytes = g_string_new_len((const char *)data, (gssize)size);
	json_auto_t *document = manifest_parse(bytes, NULL, NULL);

	if (!document)
		return 0;
	const json_t *chosen = manifest_choose(document, "linux/arm", NULL),
		     *layers = json_object_get(document, "layers");
	const json_t *ids = manifest_diff_ids(document, document, NULL);

	if (chosen)
		check_descriptor(chosen);
	if (manifest_check(document, NULL)) {
		check_descriptor(json_object_get(document, "config"));
		for (size_t i = 0; i < json_array_size(layers); i++)
			check_descriptor(json_array_get(layers, i));
	}
	g_assert_true(!ids || json_array_size(ids) == json_array_size(layers));
	for (size_t i = 0; i < json_array_size(ids); i++)
		g_assert_true(box_is_digest(json_string_value(json_array_get(ids, i))));
	return 0;
}
