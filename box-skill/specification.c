#include "box-skill/specification.h"

#include "common/skills/skill.h"

enum {
	MAX_COMPATIBILITY = 500
};

static void add_fault(json_t *faults, const char *subject, const char *fault)
{
	json_array_append_new(faults, json_sprintf("%s %s", subject, fault));
}

static void check_length(const char *key, const char *text, long limit, json_t *faults)
{
	long length = g_utf8_strlen(text, -1);

	if (!text[strspn(text, " \t\n\r")])
		add_fault(faults, key, "is empty");
	else if (length > limit)
		json_array_append_new(faults,
				      json_sprintf("%s has %ld characters; the limit is %ld", key, length, limit));
}

/* A file system may store an accented letter in another form than the file does. */
static char *normalised(const char *name)
{
	g_autofree char *valid = g_utf8_make_valid(name, -1);

	/* Normalising can take quadratic time, and so long a name is refused anyway. */
	if (strlen(valid) > PATH_MAX)
		return g_steal_pointer(&valid);
	return g_utf8_normalize(g_strstrip(valid), -1, G_NORMALIZE_NFKC);
}

void specification_check_name(const char *name, json_t *faults)
{
	g_autofree char *text = normalised(name);
	bool has_capital = false, has_other = false;

	for (const char *p = text; *p; p = g_utf8_next_char(p)) {
		gunichar c = g_utf8_get_char(p);

		has_capital = has_capital || g_unichar_tolower(c) != c;
		has_other = has_other || (!g_unichar_isalnum(c) && c != '-');
	}
	check_length("name", text, BOX_SKILL_MAX_NAME, faults);
	if (has_capital)
		add_fault(faults, "name", "must be in lower case");
	if (has_other)
		add_fault(faults, "name", "may hold only letters, digits and hyphens");
	if (*text == '-' || g_str_has_suffix(text, "-") || strstr(text, "--"))
		add_fault(faults, "name", "may hold only single hyphens, and none at either end");
}

static void check_directory(const char *name, const char *directory_name, json_t *faults)
{
	g_autofree char *written = normalised(name);
	g_autofree char *directory = normalised(directory_name);

	if (*written && !g_str_equal(written, directory))
		json_array_append_new(
			faults, json_sprintf("name is \"%s\", but the directory is named \"%s\"", written, directory));
}

static void check_metadata(const struct box_yaml *metadata, json_t *faults)
{
	bool valid = metadata->kind == BOX_YAML_MAPPING || metadata->kind == BOX_YAML_NULL;

	for (guint i = 0; valid && metadata->children && i < metadata->children->len; i++)
		valid = ((struct box_yaml *)metadata->children->pdata[i])->text != NULL;
	if (!valid)
		add_fault(faults, "metadata", "must be a map of text to text");
}

static void check_field(const char *key, const struct box_yaml *value, const char *directory_name, json_t *faults)
{
	static const char *const texts[] = { "name", "description", "compatibility", "license", "allowed-tools", NULL };

	if (g_str_equal(key, "metadata")) {
		check_metadata(value, faults);
	} else if (!g_strv_contains(texts, key)) {
		add_fault(faults, key, "is not a key of the specification; move it under metadata");
	} else if (!value->text) {
		add_fault(faults, key, "must be text, not a list or a map");
	} else if (g_str_equal(key, "name")) {
		specification_check_name(value->text, faults);
		check_directory(value->text, directory_name, faults);
	} else if (g_str_equal(key, "description")) {
		check_length(key, value->kind == BOX_YAML_NULL ? "" : value->text, BOX_SKILL_MAX_DESCRIPTION, faults);
	} else if (g_str_equal(key, "compatibility")) {
		check_length(key, value->text, MAX_COMPATIBILITY, faults);
	}
}

void specification_check(const struct box_front_matter *front, const char *directory_name, json_t *faults)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	const GPtrArray *pairs = front->mapping->children;

	json_array_extend(faults, front->repairs);
	for (guint i = 0; i < pairs->len; i += 2) {
		char *key = ((struct box_yaml *)pairs->pdata[i])->text;

		if (!key)
			add_fault(faults, "a key", "must be text, not a list or a map");
		else if (!g_hash_table_add(seen, key))
			add_fault(faults, key, "is given twice");
		else
			check_field(key, pairs->pdata[i + 1], directory_name, faults);
	}
	if (!g_hash_table_contains(seen, "name"))
		add_fault(faults, "name", "is missing");
	if (!g_hash_table_contains(seen, "description"))
		add_fault(faults, "description", "is missing");
}
