#include "common/base/json.h"
#include "common/tools/tool.h"

/* In these tables ' stands for ". */
static json_t *parse(const char *text)
{
	g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
	json_t *json = json_loads(quoted, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

	g_assert_nonnull(json);
	return json;
}

static void test_accepted(void)
{
	static const char *const cases[][4] = {
		/* tool, arguments, a parameter, its value */
		{ "read", "{'path':'x'}", "limit", "2000" },
		{ "exec", "{'command':'x','timeout_sec':' 5 '}", "timeout_sec", "5" },
		{ "exec", "{'command':'x','timeout_sec':5.0}", "timeout_sec", "5" },
		{ "read", "{'path':'x','limit':null}", "limit", "2000" },
		{ "exec", "{'command':'x','env':{'A':1,'B':0.1,'C':true,'D':null}}", "env",
		  "{'A':'1','B':'0.1','C':'true'}" },
		{ "exec", "{'command':'x','workdir':''}", "workdir", NULL },
		{ "exec", "{'command':'x','cwd':null}", "workdir", NULL },
		{ "read", "{'path':'a','limit':10000}", "limit", "10000" },
		{ "read", "{'path':' a b\\n'}", "path", "'a b'" },
		{ "read", "{'path':'a','encoding':'BASE64'}", "encoding", "'base64'" },
		{ "write", "{'path':'a','content':''}", "content", "''" },
		{ "write", "{'path':'a','content':' \\u0000 '}", "content", "' \\u0000 '" },
		{ "write", "{'path':'a','content':''}", "mode", "'overwrite'" },
		{ "grep", "{'pattern':' a '}", "pattern", "' a '" },
		{ "grep", "{'pattern':'a'}", "path", "'/workspace'" },
		{ "grep", "{'pattern':'a','ignore_case':'True'}", "ignore_case", "true" },
		{ "grep", "{'pattern':'a','ignore_case':'false'}", "ignore_case", "false" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = NULL;
		json_auto_t *given = parse(cases[i][1]), *expected = cases[i][3] ? parse(cases[i][3]) : NULL;
		json_auto_t *checked = box_tool_check(cases[i][0], given, &error);
		const json_t *value = json_object_get(checked, cases[i][2]);

		g_test_message("%s", cases[i][1]);
		g_assert_no_error(error);
		g_assert_true(expected ? json_equal(value, expected) : !value);
	}
}

static void test_refused(void)
{
	static const struct {
		const char *tool, *arguments;
		enum box_error code;
		const char *ending;
	} cases[] = {
		{ "run", "{}", BOX_USAGE, "\"run\"" },
		{ "exec", "['ls']", BOX_INVALID_JSON, "not an array" },
		{ "exec", "{'command':null}", BOX_MISSING_ARGUMENT, "\"command\"" },
		{ "exec", "{'timeout':1}", BOX_MISSING_ARGUMENT, "\"command\"" },
		{ "exec", "{'timeout':1,'cmd':'ls'}", BOX_MISSING_ARGUMENT, "\"cmd\"?" },
		{ "read", "{'':1,'File_Path':'a'}", BOX_MISSING_ARGUMENT, "\"File_Path\"?" },
		{ "edit", "{'path':'a','new_str':'','old_str':''}", BOX_MISSING_ARGUMENT, "\"old_str\"?" },
		{ "exec", "{'command':'x','network':'on'}", BOX_BAD_ARGUMENT, "no argument \"network\"" },
		{ "exec", "{'command':'x','cwd':'a'}", BOX_BAD_ARGUMENT, "use \"workdir\"" },
		{ "exec", "{'command':'x','timeoutMs':5}", BOX_BAD_ARGUMENT, "use \"timeout_sec\", in seconds" },
		{ "write", "{'path':'a','content':'','append':true}", BOX_BAD_ARGUMENT,
		  "\"mode\", which is overwrite or append" },
		{ "grep", "{'pattern':'a','-i':true}", BOX_BAD_ARGUMENT, "use \"ignore_case\"" },
		{ "grep", "{'pattern':'a','x':1,'contxet':1}", BOX_BAD_ARGUMENT, "use \"context\"" },
		{ "edit", "{'path':'a','old_string':'','new_string':'','replaceAll':true}", BOX_BAD_ARGUMENT,
		  "use \"replace_all\"" },
		{ "read", "{'path':'a','offset':-5}", BOX_BAD_ARGUMENT, "1 or more, not -5" },
		{ "read", "{'path':'a','offset':2.5}", BOX_BAD_ARGUMENT, "1 or more, not 2.5" },
		{ "read", "{'path':'a','offset':1e300}", BOX_BAD_ARGUMENT, "9007199254740992, not 1e300" },
		{ "read", "{'path':'a','limit':'many'}", BOX_BAD_ARGUMENT, "not \"many\"" },
		{ "read", "{'path':'a','limit':99999}", BOX_BAD_ARGUMENT, "from 1 to 10000, not 99999" },
		{ "read", "{'path':'a','byte_offset':-4}", BOX_BAD_ARGUMENT, "0 or more, not -4" },
		{ "exec", "{'command':['ls']}", BOX_BAD_ARGUMENT, "a string, not an array" },
		{ "exec", "{'command':'x','timeout_sec':0}", BOX_BAD_ARGUMENT, "1 or more, not 0" },
		{ "exec", "{'command':'x','timeout_sec':'nan'}", BOX_BAD_ARGUMENT, "not \"nan\"" },
		{ "exec", "{'command':'x','env':['A=1']}", BOX_BAD_ARGUMENT, "not an array" },
		{ "exec", "{'command':'x','env':{'A=':'1'}}", BOX_BAD_ARGUMENT, "holds \"=\"" },
		{ "exec", "{'command':'x','env':{'A':{}}}", BOX_BAD_ARGUMENT, "not an object" },
		{ "read", "{'path':'a\\u0000b'}", BOX_BAD_ARGUMENT, "NUL characters, not \"a\\u0000b\"" },
		{ "write", "{'path':'a','content':'','mode':'add'}", BOX_BAD_ARGUMENT, "or append, not \"add\"" },
		{ "grep", "{'pattern':'a','ignore_case':2}", BOX_BAD_ARGUMENT, "true or false, not 2" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = NULL;
		json_auto_t *given = parse(cases[i].arguments);

		g_assert_null(box_tool_check(cases[i].tool, given, &error));
		g_test_message("%s: %s", cases[i].arguments, error->message);
		g_assert_true(box_error_is(error, cases[i].code));
		g_assert_true(g_str_has_suffix(error->message, cases[i].ending));
	}
}

static void check_defaults(const json_t *tool)
{
	const json_t *schema = json_object_get(tool, "inputSchema");
	json_auto_t *given = json_object();
	const char *name;
	json_t *element;
	size_t i;

	json_array_foreach (json_object_get(schema, "required"), i, element) {
		const json_t *property =
			json_object_get(json_object_get(schema, "properties"), json_string_value(element));
		json_t *choice = json_array_get(json_object_get(property, "enum"), 0);

		json_object_set_new(given, json_string_value(element), choice ? json_incref(choice) : json_string("x"));
	}
	json_auto_t *checked = box_tool_check(box_json_string(tool, "name"), given, NULL);

	g_assert_nonnull(checked);
	json_object_foreach (json_object_get(schema, "properties"), name, element) {
		const json_t *promised = json_object_get(element, "default");

		g_assert_true(!promised || json_equal(promised, json_object_get(checked, name)));
	}
}

static void test_schemas_agree_with_the_checks(void)
{
	json_auto_t *tools = box_tool_schemas();
	json_t *tool;
	size_t i;

	g_assert_cmpuint(json_array_size(tools), >, 0);
	json_array_foreach (tools, i, tool)
		check_defaults(tool);
}

int main(int argc, char **argv)
{
	json_set_alloc_funcs(g_malloc, g_free);
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/tool/accepted", test_accepted);
	g_test_add_func("/tool/refused", test_refused);
	g_test_add_func("/tool/schemas-agree-with-the-checks", test_schemas_agree_with_the_checks);
	return g_test_run();
}
