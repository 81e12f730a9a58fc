/* The YAML reader, as it takes a config. */
#include "common/base/yaml.h"
#include "tests/fuzz/fuzz.h"

static size_t count_nodes(const struct box_yaml *node, size_t depth)
{
	size_t count = 1;

	g_assert_cmpuint(depth, <=, BOX_YAML_MAX_DEPTH);
	if (node->kind == BOX_YAML_NULL || node->kind == BOX_YAML_SCALAR) {
		/* An empty document has no text. */
		g_assert_true(node->text ? g_utf8_validate(node->text, -1, NULL) : depth == 0);
		return count;
	}
	g_assert_true(node->kind == BOX_YAML_SEQUENCE || node->children->len % 2 == 0);
	for (guint i = 0; i < node->children->len; i++)
		count += count_nodes(node->children->pdata[i], depth + 1);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(BoxYaml) root = box_yaml_parse("file", (const char *)data, size, &error);
	json_auto_t *value = root ? box_yaml_to_json(root) : NULL;

	if (root)
		g_assert_true(!error && value && count_nodes(root, 0) <= BOX_YAML_MAX_NODES);
	else
		g_assert_true(box_error_is(error, BOX_BAD_CONFIG) && g_str_has_prefix(error->message, "file:"));
	return 0;
}
