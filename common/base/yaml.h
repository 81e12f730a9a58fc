/* A bounded YAML reader. It keeps scalars as text and remembers lines, so that the caller can type and blame them. */
#pragma once

#include "common/base/error.h"

enum {
	BOX_YAML_MAX_BYTES = 1024 * 1024,
	BOX_YAML_MAX_DEPTH = 64,
	BOX_YAML_MAX_NODES = 100000, /* counting an alias as all that it stands for */
};

enum box_yaml_kind {
	BOX_YAML_NULL,
	BOX_YAML_SCALAR,
	BOX_YAML_SEQUENCE,
	BOX_YAML_MAPPING,
};

typedef struct box_yaml {
	enum box_yaml_kind kind;
	size_t line;           /* from 1 */
	char *text;            /* of a scalar or a null: UTF-8 without NUL */
	bool plain;            /* neither quoted nor tagged */
	GPtrArray *children;   /* of a collection; a mapping's are key, value, key, value..., with `<<` merged in */
	size_t weight, height; /* the nodes and the levels in this tree */
} BoxYaml;

/* Reads one document; an empty one is a null. Errors are BOX_BAD_CONFIG and start with "NAME:LINE: ". */
struct box_yaml *box_yaml_parse(const char *name, const char *bytes, size_t length, GError **error);

void box_yaml_unref(struct box_yaml *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxYaml, box_yaml_unref)

/* The value of the last such key, or NULL, also when `mapping` is NULL or something else. */
const struct box_yaml *box_yaml_get(const struct box_yaml *mapping, const char *key);

/* Scalars become strings. A key that is a collection is left out. */
json_t *box_yaml_to_json(const struct box_yaml *node);
