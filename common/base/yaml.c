#include "common/base/yaml.h"

#include <yaml.h>

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_event_t, yaml_event_delete)

struct reader {
	yaml_parser_t parser;
	const char *name, *bytes;
	size_t length;
	GHashTable *anchors; /* of finished nodes only, so that none can hold itself */
	size_t nodes;
	GError **error;
};

static void clear_node(void *data)
{
	struct box_yaml *node = data;

	g_free(node->text);
	g_clear_pointer(&node->children, g_ptr_array_unref);
}

void box_yaml_unref(struct box_yaml *node)
{
	g_rc_box_release_full(node, clear_node);
}

static GPtrArray *new_node_array(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)box_yaml_unref);
}

static struct box_yaml *new_node(enum box_yaml_kind kind, const yaml_event_t *event)
{
	struct box_yaml *node = g_rc_box_new0(struct box_yaml);

	*node = (struct box_yaml){ .kind = kind, .line = event->start_mark.line + 1, .weight = 1, .height = 1 };
	return node;
}

static bool refuse(struct reader *reader, const yaml_event_t *event, const char *cause)
{
	return box_fail(reader->error, BOX_BAD_CONFIG, NULL, "%s:%zu: %s", reader->name, event->start_mark.line + 1,
			cause);
}

static bool next_event(struct reader *reader, yaml_event_t *event)
{
	const yaml_parser_t *parser = &reader->parser;

	yaml_event_delete(event);
	if (yaml_parser_parse(&reader->parser, event))
		return true;
	size_t line = parser->problem_mark.line + 1;
	const char *hint = "check the quotes, and indent with spaces, not tabs";
	g_autofree char *context = NULL;

	if (parser->error == YAML_READER_ERROR) { /* which gives an offset and no mark */
		hint = "save the file as UTF-8 text";
		for (size_t i = 0; i < parser->problem_offset; i++)
			line += reader->bytes[i] == '\n';
	}
	/* To YAML it is a letter, so the fault shows only further on. */
	if (parser->error != YAML_READER_ERROR && memmem(reader->bytes, reader->length, ":\xc2\xa0", 3))
		hint = "a colon is followed by a no-break space (U+00A0), as pasted from a web page: type an ordinary "
		       "one";
	if (parser->context)
		context = g_strdup_printf(" (%s from line %zu)", parser->context, parser->context_mark.line + 1);
	return box_fail(reader->error, BOX_BAD_CONFIG, hint, "%s:%zu: not valid YAML: %s%s", reader->name, line,
			parser->problem ? parser->problem : "out of memory", context ? context : "");
}

static struct box_yaml *read_scalar(struct reader *reader, const yaml_event_t *event)
{
	static const char *const nulls[] = { "", "~", "null", "Null", "NULL", NULL };
	const char *text = (const char *)event->data.scalar.value;
	bool plain = event->data.scalar.plain_implicit;

	if (strlen(text) != event->data.scalar.length) {
		refuse(reader, event, "a value holds a NUL character");
		return NULL;
	}
	struct box_yaml *node =
		new_node(plain && g_strv_contains(nulls, text) ? BOX_YAML_NULL : BOX_YAML_SCALAR, event);

	node->text = g_strdup(text);
	node->plain = plain;
	node->weight += event->data.scalar.length / 256; /* else aliases could multiply a long text for free */
	reader->nodes += node->weight - 1;
	return node;
}

static bool is_merge_key(const struct box_yaml *key)
{
	return key->plain && g_str_equal(key->text, "<<");
}

static void inherit(GPtrArray *pairs, GHashTable *keys, const struct box_yaml *from)
{
	for (guint i = 0; from->kind == BOX_YAML_SEQUENCE && i < from->children->len; i++)
		inherit(pairs, keys, from->children->pdata[i]);
	for (guint i = 0; from->kind == BOX_YAML_MAPPING && i < from->children->len; i += 2) {
		struct box_yaml *key = from->children->pdata[i];

		if (key->text && g_hash_table_add(keys, key->text)) {
			g_ptr_array_add(pairs, g_rc_box_acquire(key));
			g_ptr_array_add(pairs, g_rc_box_acquire(from->children->pdata[i + 1]));
		}
	}
}

/* A mapping's own keys win over inherited ones, and earlier sources over later ones. */
static void merge(struct box_yaml *mapping)
{
	g_autoptr(GPtrArray) written = g_steal_pointer(&mapping->children);
	g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);

	mapping->children = new_node_array();
	for (guint i = 0; i < written->len; i += 2) {
		struct box_yaml *key = written->pdata[i], *value = written->pdata[i + 1];

		if (is_merge_key(key) && value->children)
			continue;
		if (key->text)
			g_hash_table_add(keys, key->text);
		g_ptr_array_add(mapping->children, g_rc_box_acquire(key));
		g_ptr_array_add(mapping->children, g_rc_box_acquire(value));
	}
	for (guint i = 0; i < written->len; i += 2)
		if (is_merge_key(written->pdata[i]))
			inherit(mapping->children, keys, written->pdata[i + 1]);
}

static struct box_yaml *read_node(struct reader *reader, const yaml_event_t *event, size_t depth);

static struct box_yaml *read_collection(struct reader *reader, const yaml_event_t *start, size_t depth)
{
	bool is_mapping = start->type == YAML_MAPPING_START_EVENT, merges = false;
	g_autoptr(BoxYaml) node = new_node(is_mapping ? BOX_YAML_MAPPING : BOX_YAML_SEQUENCE, start);
	g_auto(yaml_event_t) event = { 0 };

	node->children = new_node_array();
	while (next_event(reader, &event)) {
		if (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT) {
			if (is_mapping && merges)
				merge(node);
			return g_steal_pointer(&node);
		}
		struct box_yaml *child = read_node(reader, &event, depth + 1);

		if (!child)
			break;
		g_ptr_array_add(node->children, child);
		node->weight += child->weight;
		node->height = MAX(node->height, child->height + 1);
		merges = merges || is_merge_key(child);
	}
	return NULL;
}

static bool make_room(struct reader *reader, const yaml_event_t *event, size_t nodes, size_t depth)
{
	reader->nodes += nodes;
	if (depth > BOX_YAML_MAX_DEPTH)
		return refuse(reader, event, "nested more than 64 levels deep");
	if (reader->nodes > BOX_YAML_MAX_NODES)
		return refuse(reader, event, "more than 100000 values, counting what aliases repeat");
	return true;
}

static struct box_yaml *read_alias(struct reader *reader, const yaml_event_t *event, size_t depth)
{
	struct box_yaml *node = g_hash_table_lookup(reader->anchors, event->data.alias.anchor);

	if (!node) {
		refuse(reader, event, "an alias names no complete value before it; quote text that starts with *");
		return NULL;
	}
	return make_room(reader, event, node->weight, depth + node->height) ? g_rc_box_acquire(node) : NULL;
}

static struct box_yaml *read_node(struct reader *reader, const yaml_event_t *event, size_t depth)
{
	if (event->type == YAML_ALIAS_EVENT)
		return read_alias(reader, event, depth);
	if (!make_room(reader, event, 1, depth + 1))
		return NULL;
	bool is_scalar = event->type == YAML_SCALAR_EVENT;
	struct box_yaml *node = is_scalar ? read_scalar(reader, event) : read_collection(reader, event, depth);
	const yaml_char_t *anchor = is_scalar                                 ? event->data.scalar.anchor
				    : event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.anchor
									      : event->data.sequence_start.anchor;

	if (node && anchor)
		g_hash_table_insert(reader->anchors, g_strdup((const char *)anchor), g_rc_box_acquire(node));
	return node;
}

static struct box_yaml *read_stream(struct reader *reader)
{
	g_auto(yaml_event_t) event = { 0 };
	g_autoptr(BoxYaml) root = NULL;

	while (next_event(reader, &event)) {
		if (event.type == YAML_STREAM_END_EVENT)
			return root ? g_steal_pointer(&root) : new_node(BOX_YAML_NULL, &event);
		if (event.type != YAML_DOCUMENT_START_EVENT)
			continue;
		g_autoptr(BoxYaml) document = next_event(reader, &event) ? read_node(reader, &event, 0) : NULL;

		if (!document)
			break;
		if (document->kind == BOX_YAML_NULL) /* a stray "---" */
			continue;
		if (root) {
			refuse(reader, &event, "a second YAML document starts here; remove the --- before it");
			break;
		}
		root = g_steal_pointer(&document);
	}
	return NULL;
}

struct box_yaml *box_yaml_parse(const char *name, const char *bytes, size_t length, GError **error)
{
	struct reader reader = { .name = name, .bytes = bytes, .length = length, .error = error };

	if (length > BOX_YAML_MAX_BYTES) {
		box_fail(error, BOX_BAD_CONFIG, NULL, "%s:1: more than 1 MiB of YAML", name);
		return NULL;
	}
	if (!yaml_parser_initialize(&reader.parser))
		g_error("out of memory");
	yaml_parser_set_input_string(&reader.parser, (const unsigned char *)bytes, length);
	reader.anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)box_yaml_unref);
	struct box_yaml *root = read_stream(&reader);

	g_hash_table_unref(reader.anchors);
	yaml_parser_delete(&reader.parser);
	return root;
}

const struct box_yaml *box_yaml_get(const struct box_yaml *mapping, const char *key)
{
	if (!mapping || mapping->kind != BOX_YAML_MAPPING)
		return NULL;
	for (guint i = mapping->children->len; i > 0; i -= 2) {
		const struct box_yaml *candidate = mapping->children->pdata[i - 2];

		if (g_strcmp0(candidate->text, key) == 0)
			return mapping->children->pdata[i - 1];
	}
	return NULL;
}

json_t *box_yaml_to_json(const struct box_yaml *node)
{
	if (!node->children)
		return node->kind == BOX_YAML_NULL ? json_null() : json_string_nocheck(node->text);
	struct box_yaml **children = (struct box_yaml **)node->children->pdata;
	json_t *json = node->kind == BOX_YAML_MAPPING ? json_object() : json_array();

	for (guint i = 0; node->kind == BOX_YAML_SEQUENCE && i < node->children->len; i++)
		json_array_append_new(json, box_yaml_to_json(children[i]));
	for (guint i = 0; node->kind == BOX_YAML_MAPPING && i < node->children->len; i += 2)
		if (children[i]->text)
			json_object_set_new(json, children[i]->text, box_yaml_to_json(children[i + 1]));
	return json;
}
