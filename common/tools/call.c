/* One call of a tool: the request on stdin and the result on stdout. Declared in common/tools/tool.h. */
#include "common/base/input.h"
#include "common/base/json.h"
#include "common/tools/tool.h"

enum {
	MAX_REQUEST = 64 << 20,
};

static json_t *parse_request(const GString *request, GError **error)
{
	static const char hint[] = "send the arguments as one JSON object in UTF-8", bom[] = "\xef\xbb\xbf";
	size_t start = g_str_has_prefix(request->str, bom) ? strlen(bom) : 0;
	size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES;
	json_error_t cause;
	json_t *json = json_loadb(request->str + start, request->len - start, flags, &cause);

	if (json)
		return json;
	if (start + strspn(request->str + start, " \t\r\n") == request->len)
		box_fail(error, BOX_INVALID_JSON, hint, "there are no arguments: standard input is empty");
	else if (g_str_has_prefix(request->str, "\xff\xfe") || g_str_has_prefix(request->str, "\xfe\xff"))
		box_fail(error, BOX_INVALID_JSON, hint, "the arguments are in UTF-16");
	else if (json_error_code(&cause) == json_error_numeric_overflow ||
		 json_error_code(&cause) == json_error_duplicate_key)
		box_fail(error, BOX_BAD_ARGUMENT, "correct that argument and call again",
			 "the arguments hold a mistake: %s", cause.text);
	else
		box_fail(error, BOX_INVALID_JSON, hint, "the arguments are not valid JSON: %s (line %d, column %d)",
			 cause.text, cause.line, cause.column);
	return NULL;
}

static json_t *read_arguments(GError **error)
{
	g_autoptr(GString) request =
		box_read_json_input(MAX_REQUEST, "write a large file in parts, with \"mode\": \"append\"", error);

	return request ? parse_request(request, error) : NULL;
}

int box_tool_call(const struct box_flags *flags, const char *tool, box_tool_function *function, GError **error)
{
	json_auto_t *given = box_tool_check_allowed(tool, error) ? read_arguments(error) : NULL;
	json_auto_t *arguments = given ? box_tool_check(tool, given, error) : NULL;
	enum box_tool_use use = g_str_equal(tool, "exec") ? BOX_TOOL_RUNS : BOX_TOOL_USES_FILES;
	g_autoptr(BoxSpec) spec = arguments ? box_tool_spec_for(flags, use, error) : NULL;
	json_auto_t *fields = spec ? function(flags, spec, arguments, error) : NULL;

	box_tool_log(flags, tool, arguments ? arguments : given, spec != NULL, *error);
	if (!fields)
		return BOX_EXIT_FAILURE;
	json_auto_t *result = json_pack("{sb}", "ok", true);

	json_object_update(result, fields);
	box_json_print(result);
	return box_json_bool(result, "ok") ? 0 : BOX_EXIT_FAILURE;
}
