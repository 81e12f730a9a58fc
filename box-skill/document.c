#include "box-skill/document.h"

#include "common/base/json.h"
#include "common/skills/front-matter.h"
#include "common/skills/skill.h"

static const char *const editable[] = { "name", "display_name", "description", NULL };

/* Whether every YAML reader takes it for text as it stands, and not for a number, a date or a truth value. */
static bool can_stay_plain(const char *text)
{
	static const char *const words[] = { "y", "n", "yes", "no", "on", "off", "true", "false", "null", NULL };
	g_autofree char *lower = g_ascii_strdown(text, -1);

	if (!g_unichar_isalpha(g_utf8_get_char(text)) || g_strv_contains(words, lower))
		return false;
	for (; *text; text = g_utf8_next_char(text)) {
		gunichar c = g_utf8_get_char(text);

		if (c == ':' || c == '#' || !g_unichar_isprint(c) || (c != ' ' && g_unichar_isspace(c)))
			return false;
	}
	return true;
}

static void append_field(GString *yaml, const char *key, const char *text)
{
	if (!*text)
		return;
	g_string_append_printf(yaml, "%s: ", key);
	if (can_stay_plain(text))
		g_string_append(yaml, text);
	else
		box_front_matter_quote(yaml, text);
	g_string_append_c(yaml, '\n');
}

/* Changed keys stay where they were, and new ones go at the end. */
static char *replace_fields(const char *yaml, const json_t *fields)
{
	g_autoptr(GArray) entries = box_front_matter_entries(yaml);
	json_auto_t *unwritten = json_deep_copy(fields);
	GString *edited = g_string_new(NULL);

	for (guint i = 0; i < entries->len; i++) {
		const struct box_front_entry *entry = &g_array_index(entries, struct box_front_entry, i);

		if (!entry->key || !json_object_get(fields, entry->key)) {
			g_string_append_len(edited, entry->start, entry->end - entry->start);
		} else if (json_object_get(unwritten, entry->key)) {
			append_field(edited, entry->key, box_json_string(fields, entry->key));
			json_object_del(unwritten, entry->key);
		}
	}
	for (const char *const *key = editable; *key; key++)
		if (json_object_get(unwritten, *key))
			append_field(edited, *key, box_json_string(fields, *key));
	return g_string_free(edited, FALSE);
}

/* Numbers and truth values stay unquoted, and so keep their type. */
static void append_flow(GString *yaml, const struct box_yaml *node)
{
	bool is_mapping = node->kind == BOX_YAML_MAPPING;

	if (node->kind == BOX_YAML_NULL) {
		g_string_append(yaml, "null");
	} else if (node->kind != BOX_YAML_SCALAR) {
		g_string_append_c(yaml, is_mapping ? '{' : '[');
		for (guint i = 0; i < node->children->len; i++) {
			g_string_append(yaml, i == 0 ? "" : is_mapping && i % 2 ? ": " : ", ");
			append_flow(yaml, node->children->pdata[i]);
		}
		g_string_append_c(yaml, is_mapping ? '}' : ']');
	} else if (node->plain && !node->text[strspn(node->text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+-._")]) {
		g_string_append(yaml, node->text);
	} else {
		box_front_matter_quote(yaml, node->text);
	}
}

/* For YAML whose keys cannot be edited line by line: one in braces, or with an anchor on a changed value. */
static char *write_afresh(const struct box_yaml *mapping, const json_t *fields)
{
	g_autofree char *changed = replace_fields("", fields);
	GString *yaml = g_string_new(changed);

	for (guint i = 0; i < mapping->children->len; i += 2) {
		const struct box_yaml *key = mapping->children->pdata[i];

		if (!key->children && json_object_get(fields, key->text))
			continue;
		append_flow(yaml, key);
		append_flow(g_string_append(yaml, ": "), mapping->children->pdata[i + 1]);
		g_string_append_c(yaml, '\n');
	}
	return g_string_free(yaml, FALSE);
}

static bool means(const char *yaml, const json_t *expected)
{
	g_autoptr(BoxYaml) mapping = box_yaml_parse("", yaml, strlen(yaml), NULL);
	json_auto_t *found = mapping ? box_yaml_to_json(mapping) : NULL;

	return json_equal(found, expected);
}

static char *edit_yaml(const struct box_front_matter *front, json_t *fields)
{
	json_auto_t *expected = front ? box_yaml_to_json(front->mapping) : json_object();
	const char *key;
	json_t *value;
	void *next;

	json_object_foreach_safe (fields, next, key, value) {
		if (json_equal(value, json_object_get(expected, key)))
			json_object_del(fields, key);
		else if (json_string_length(value) > 0)
			json_object_set(expected, key, value);
		else
			json_object_del(expected, key);
	}
	g_autofree char *yaml = replace_fields(front ? front->yaml : "", fields);

	if (front && !means(yaml, expected)) {
		g_free(yaml);
		yaml = write_afresh(front->mapping, fields);
	}
	return means(yaml, expected) ? g_steal_pointer(&yaml) : NULL;
}

static bool check_change(const json_t *changes, const char *key, GError **error)
{
	const json_t *value = json_object_get(changes, key);

	return !value || json_is_null(value) || box_json_is_text(value) ||
	       box_fail(error, BOX_BAD_ARGUMENT, NULL, "a skill's %s must be text without NUL characters", key);
}

static bool collect_fields(const json_t *changes, json_t *fields, GError **error)
{
	for (const char *const *key = editable; *key; key++) {
		g_autofree char *text = g_strdup(box_json_string(changes, *key));

		if (!check_change(changes, *key, error))
			return false;
		if (text)
			json_object_set_new(fields, *key, box_json_text(g_strstrip(text)));
	}
	const char *name = box_json_string(fields, "name");

	return (!name || !*name || box_skill_check_name(name, error)) && check_change(changes, "instructions", error);
}

static char *assemble(const char *yaml, const char *body, bool crlf, GError **error)
{
	g_autofree char *text = g_strconcat("---\n", yaml, "---\n\n", body, NULL);
	GString *document = g_string_sized_new(strlen(text));

	for (const char *c = text; *c; c++)
		g_string_append_c(crlf && *c == '\n' && c[-1] != '\r' ? g_string_append_c(document, '\r') : document,
				  *c);
	if (document->len <= BOX_SKILL_MAX_BYTES)
		return g_string_free(document, FALSE);
	g_string_free(document, TRUE);
	box_fail(error, BOX_TOO_LARGE, "move the detail into files beside it", "SKILL.md would be larger than 1 MiB");
	return NULL;
}

char *skill_document_edit(const char *original, size_t length, const json_t *changes, GError **error)
{
	g_autoptr(BoxFrontMatter) front = original ? box_front_matter_parse("SKILL.md", original, length, error) : NULL;
	json_auto_t *fields = json_object();

	if ((original && !front) || !collect_fields(changes, fields, error))
		return NULL;
	g_autofree char *yaml = edit_yaml(front, fields);
	const char *body = box_json_string(changes, "instructions");

	if (!yaml) {
		box_fail(error, BOX_BAD_SKILL, "give it a name, and a description of ordinary length",
			 "the front matter of SKILL.md would be empty or unreadable");
		return NULL;
	}
	return assemble(yaml, body ? body : front ? front->body : "", front && front->crlf, error);
}

GString *skill_document_change(const GString *old, void *changes, GError **error)
{
	g_autofree char *text = skill_document_edit(old->str, old->len, changes, error);

	return text ? g_string_new(text) : NULL;
}
