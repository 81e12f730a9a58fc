#include "box-exec/backends/kubernetes/template.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/yaml.h"
#include "common/settings/setting.h"

#include <fcntl.h>

#define HINT "box.kubernetes.pod_template names a Pod's manifest; see box-exec-kubernetes(8)"

/* As kubectl reads it: in YAML 1.1, where 0644 is octal and `yes` is true. */
static json_t *scalar_to_json(const struct box_yaml *node)
{
	char *end;
	gint64 number = g_ascii_strtoll(node->text, &end, 0);
	bool truth;

	if (node->kind == BOX_YAML_NULL)
		return json_null();
	if (node->plain && !*end)
		return json_integer(number);
	if (node->plain && box_text_to_bool(node->text, &truth))
		return json_boolean(truth);
	return json_string(node->text);
}

static json_t *to_json(const struct box_yaml *node)
{
	if (!node->children)
		return scalar_to_json(node);
	struct box_yaml **children = (struct box_yaml **)node->children->pdata;
	json_t *json = node->kind == BOX_YAML_MAPPING ? json_object() : json_array();

	for (guint i = 0; node->kind == BOX_YAML_SEQUENCE && i < node->children->len; i++)
		json_array_append_new(json, to_json(children[i]));
	for (guint i = 0; node->kind == BOX_YAML_MAPPING && i < node->children->len; i += 2)
		json_object_set_new(json, children[i]->text ?: "?", to_json(children[i + 1]));
	return json;
}

static void merge(json_t *object, json_t *patch)
{
	const char *key;
	json_t *value;

	json_object_foreach (patch, key, value) {
		json_t *present = json_object_get(object, key), *first = json_array_get(value, 0);

		if (json_is_null(value)) {
			json_object_del(object, key);
		} else if (json_is_object(present) && json_is_object(value)) {
			merge(present, value);
		} else if (g_str_equal(key, "containers") && present && json_is_object(first)) {
			/* Kubernetes wants a name, so a manifest that is to pass its tools has one. */
			json_object_del(first, "name");
			merge(json_array_get(present, 0), first);
			json_array_remove(value, 0);
			json_array_extend(present, value);
		} else if (json_is_object(json_array_get(present, 0)) && json_is_array(value)) {
			json_array_extend(present, value);
		} else {
			json_object_set(object, key, value);
		}
	}
}

bool template_apply(const char *path, json_t *pod, GError **error)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, BOX_YAML_MAX_BYTES);

	if (!text) {
		box_fail_errno(error, "cannot read the pod template %s", path);
		return box_refine(error, BOX_BAD_CONFIG, HINT);
	}
	g_autoptr(BoxYaml) document = box_yaml_parse(path, text->str, text->len, error);

	if (!document)
		return false;
	json_auto_t *patch = to_json(document);

	if (!json_is_object(patch))
		return box_fail(error, BOX_BAD_CONFIG, HINT, "the pod template %s is not a mapping", path);
	merge(pod, patch);
	return true;
}
