#include "box-mcp/remote/routing.h"

#include "box-mcp/remote/settings.h"
#include "box-mcp/rpc/rpc.h"
#include "common/base/json.h"

#define MARK "x-mcp-header"

static GMutex lock;
static json_t *schemas; /* of the tools that have marks, by name */

static bool is_plain(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (!g_ascii_isprint(text[i]))
			return false;
	return *text != ' ' && !g_str_has_suffix(text, " ") &&
	       !(g_str_has_prefix(text, "=?base64?") && g_str_has_suffix(text, "?="));
}

void routing_add_header(GPtrArray *headers, const char *name, const json_t *value)
{
	if (!json_is_string(value) && !json_is_number(value) && !json_is_boolean(value))
		return;
	g_autofree char *dumped = json_is_string(value) ? NULL : box_json_dump(value);
	const char *text = dumped ?: json_string_value(value);
	size_t length = dumped ? strlen(dumped) : json_string_length(value);
	g_autofree char *base64 = is_plain(text, length) ? NULL : g_base64_encode((const guchar *)text, length);

	/* To libcurl, "NAME:" means no such header, and "NAME;" an empty one. */
	g_ptr_array_add(headers, base64   ? g_strdup_printf("%s: =?base64?%s?=", name, base64)
				 : length ? g_strdup_printf("%s: %s", name, text)
					  : g_strdup_printf("%s;", name));
}

static void add_marked(GPtrArray *headers, const json_t *schema, const json_t *value)
{
	const char *key, *mark = box_json_string(schema, MARK);
	g_autofree char *name = mark ? g_strconcat("Mcp-Param-", mark, NULL) : NULL;
	json_t *property;

	if (name)
		routing_add_header(headers, name, value);
	json_object_foreach (json_object_get(schema, "properties"), key, property)
		add_marked(headers, property, json_object_get(value, key));
}

void routing_add_all(GPtrArray *headers, const json_t *message)
{
	const char *method = box_json_string(message, "method") ?: "";
	const json_t *params = json_object_get(message, "params");
	bool calls = g_str_equal(method, "tools/call");

	routing_add_header(headers, "Mcp-Method", json_object_get(message, "method"));
	if (calls || g_str_equal(method, "prompts/get"))
		routing_add_header(headers, "Mcp-Name", json_object_get(params, "name"));
	else if (g_str_equal(method, "resources/read"))
		routing_add_header(headers, "Mcp-Name", json_object_get(params, "uri"));
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
	const json_t *schema = calls ? json_object_get(schemas, box_json_string(params, "name") ?: "") : NULL;

	if (schema && json_object_get(params, "arguments")) {
		json_auto_t *arguments = rpc_open_payload(json_object_get(params, "arguments"), NULL);

		add_marked(headers, schema, arguments);
	}
}

static bool is_one_of(const char *word, const char *words)
{
	g_auto(GStrv) list = g_strsplit(words, " ", -1);

	return word && g_strv_contains((const char *const *)list, word);
}

static bool check_mark(const json_t *schema, json_t *seen)
{
	const json_t *mark = json_object_get(schema, MARK);
	g_autofree char *name = box_json_is_text(mark) ? g_ascii_strdown(json_string_value(mark), -1) : NULL;

	return name && *name && !name[strspn(name, HEADER_NAME_CHARACTERS)] && !json_object_get(seen, name) &&
	       is_one_of(box_json_string(schema, "type"), "string integer boolean") &&
	       json_object_set_new(seen, name, json_true()) == 0;
}

/* A mark may stand only on a property that "properties" alone lead to, which makes it `direct`. */
static bool check_marks(json_t *schema, bool direct, json_t *seen)
{
	const char *keyword, *key;
	json_t *value, *member;
	bool valid = !json_object_get(schema, MARK) || (direct && check_mark(schema, seen));

	for (size_t i = 0; i < json_array_size(schema); i++)
		valid = valid && check_marks(json_array_get(schema, i), false, seen);
	json_object_foreach (schema, keyword, value) {
		if (is_one_of(keyword, "properties patternProperties dependentSchemas $defs definitions")) {
			json_object_foreach (value, key, member)
				valid = valid &&
					check_marks(member, direct && g_str_equal(keyword, "properties"), seen);
		} else if (!is_one_of(keyword, "default examples const enum")) {
			valid = valid && check_marks(value, false, seen);
		}
	}
	return valid;
}

static bool learn_tool(const json_t *tool)
{
	const char *name = box_json_string(tool, "name") ?: "";
	json_t *schema = json_object_get(tool, "inputSchema");
	json_auto_t *seen = json_object();
	bool valid = !json_object_get(schema, MARK) && check_marks(schema, true, seen);

	if (valid && json_object_size(seen) > 0)
		json_object_set_new(schemas, name, json_deep_copy(schema));
	else
		json_object_del(schemas, name);
	if (!valid)
		box_warn("the tool %.200s is left out, because its " MARK " is not valid", name);
	return valid;
}

bool routing_learn(json_t *tools)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
	json_auto_t *all = json_copy(tools);

	if (!schemas)
		schemas = json_object();
	json_array_clear(tools);
	for (size_t i = 0; i < json_array_size(all); i++)
		if (learn_tool(json_array_get(all, i)))
			json_array_append(tools, json_array_get(all, i));
	return json_array_size(tools) < json_array_size(all);
}
