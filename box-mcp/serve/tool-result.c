#include "box-mcp/serve/tool-result.h"

#include "common/base/json.h"

#include <glib.h>

/* These come last and unquoted, in this order. */
static const char *const bodies[] = { "stdout", "stderr", "output", "content", "matches", "processes", NULL };

/* Fields that are for the operator, repeat another or an argument, or are said in the body. Any other is shown. */
static const char *const unsaid[] = {
	"ok",      "session_id", "backend",   "isolated",         "unenforced",       "duration_ms",
	"preview", "max_lines",  "max_bytes", "stdout_truncated", "stderr_truncated", "registered",
	"skill",   "checkpoint", NULL,
};
static const char *const unsaid_if_whole[] = { "start_line", "end_line", NULL };
static const char *const in_instructions[] = {
	"activated", "skill_name", "mount_path", "activated_skill_names", "files", "files_truncated", "missing", NULL,
};

static bool is_blank(const json_t *value)
{
	if (json_is_number(value) || json_is_true(value))
		return false;
	return !json_string_length(value) && !json_array_size(value) && !json_object_size(value);
}

static bool is_worth_saying(const json_t *fields, const char *key, const json_t *value)
{
	bool whole = !box_json_bool(fields, "truncated");

	if (is_blank(value) || g_strv_contains(bodies, key) || g_strv_contains(unsaid, key) ||
	    (whole && g_strv_contains(unsaid_if_whole, key)))
		return false;
	if (g_str_equal(key, "total"))
		return !whole || json_integer_value(value) == 0;
	if (g_str_equal(key, "status"))
		return g_strcmp0(json_string_value(value), "completed") != 0;
	if (g_str_equal(key, "matched"))
		return g_strcmp0(json_string_value(value), "exact") != 0;
	return !box_json_bool(fields, "activated") || !g_strv_contains(in_instructions, key);
}

static void append_value(GString *text, const json_t *value)
{
	g_autofree char *dumped = json_is_string(value) ? NULL : box_json_dump(value);

	if (dumped)
		g_string_append(text, dumped);
	else
		g_string_append_len(text, json_string_value(value), (gssize)json_string_length(value));
}

/* A name that holds a line break is quoted, so that it cannot pass for two. */
static void append_name(GString *text, const json_t *name)
{
	g_autofree char *quoted = strpbrk(json_string_value(name), "\r\n") ? box_json_dump(name) : NULL;

	g_string_append(text, quoted ? quoted : json_string_value(name));
}

/* In grep's own form, and then whatever else the match has to say. */
static void append_match(GString *text, json_t *match)
{
	char separator = box_json_bool(match, "context") ? '-' : ':';

	append_name(text, json_object_get(match, "file"));
	g_string_append_printf(text, "%c%" JSON_INTEGER_FORMAT "%c", separator, box_json_int(match, "line"), separator);
	if (json_object_get(match, "content"))
		append_value(text, json_object_get(match, "content"));
	for (const char *const *key = (const char *[]){ "file", "line", "content", "context", NULL }; *key; key++)
		json_object_del(match, *key);
	if (json_object_size(match))
		g_string_append_c(text, ' ');
}

static void append_item(GString *text, json_t *item)
{
	json_auto_t *rest = json_object();
	const char *key;
	json_t *value;

	json_object_foreach (item, key, value)
		if (!is_blank(value))
			json_object_set(rest, key, value);
	if (json_is_string(item))
		append_name(text, item);
	else if (box_json_string(rest, "file") && json_object_get(rest, "line"))
		append_match(text, rest);
	if (json_object_size(rest))
		append_value(text, rest);
}

static void start_line(GString *text)
{
	if (text->len && text->str[text->len - 1] != '\n')
		g_string_append_c(text, '\n');
}

/* A body that is all there is to say needs no label. */
static void append_body(GString *text, const char *key, const json_t *body)
{
	json_t *item;
	size_t i;

	start_line(text);
	if (text->len)
		g_string_append_printf(text, "%s:\n", key);
	if (!json_is_array(body))
		append_value(text, body);
	json_array_foreach (body, i, item) {
		start_line(text);
		append_item(text, item);
	}
}

static json_t *text_for_model(json_t *fields)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const char *key, *instead = "ok";
	json_t *value;

	json_object_foreach (fields, key, value) {
		if (!is_worth_saying(fields, key, value))
			continue;
		start_line(text);
		g_string_append_printf(text, "%s: ", key);
		append_value(text, value);
	}
	for (const char *const *body = bodies; *body; body++) {
		value = json_object_get(fields, *body);
		if (!is_blank(value))
			append_body(text, *body, value);
		else if (value)
			instead = "(empty)";
	}
	return text->len ? json_stringn(text->str, text->len) : json_string(instead);
}

/* The data is taken out of the fields: a client that passed those on would give the model megabytes of base64. */
static json_t *take_image(json_t *fields)
{
	json_t *image = json_pack("{ss sO sO}", "type", "image", "data", json_object_get(fields, "data"), "mimeType",
				  json_object_get(fields, "mime_type"));

	if (image)
		json_object_del(fields, "data");
	return image;
}

json_t *tool_result(json_t *fields)
{
	json_t *image = take_image(fields);
	json_t *text = json_pack("{ss so}", "type", "text", "text", text_for_model(fields));

	return json_pack("{s[o* o] so sb}", "content", image, text, "structuredContent", fields, "isError",
			 !box_json_bool(fields, "ok"));
}
