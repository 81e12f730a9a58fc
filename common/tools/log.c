/* The line of a tool's call that wrote none of its own: a read, a search, a refusal. Declared in common/tools/tool.h.
 */
#include "common/audit/audit.h"
#include "common/base/json.h"
#include "common/tools/tool.h"

static const char *kind_of(const char *tool)
{
	if (g_str_equal(tool, "exec") || g_str_equal(tool, "process"))
		return "command";
	return g_str_equal(tool, "activate") || g_str_equal(tool, "register_skill") ? "skill" : "file";
}

/* The arguments may have failed their check, and so be anything. */
static json_t *describe(const char *tool, const json_t *arguments)
{
	static const char *const kept[][2] = {
		{ "path", "path" }, { "pattern", "pattern" }, { "skill_name", "name" }, { "process_id", "process" }
	};

	if (g_str_equal(tool, "exec"))
		return box_audit_command(
			&(struct box_launch){ .script = (char *)box_json_string(arguments, "command") });
	json_t *fields = json_pack("{ss}", "action", g_str_equal(tool, "register_skill") ? "register" : tool);

	if (g_str_equal(tool, "process") && box_json_string(arguments, "action"))
		json_object_set(fields, "action", json_object_get(arguments, "action"));
	/* What is typed may be a password. */
	if (box_json_string(arguments, "input"))
		json_object_set_new(fields, "bytes",
				    json_integer((json_int_t)json_string_length(json_object_get(arguments, "input"))));
	for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
		if (box_json_string(arguments, kept[i][0]))
			json_object_set(fields, kept[i][1], json_object_get(arguments, kept[i][0]));
	return fields;
}

/* A call that was refused before it had a spec still names where it would have worked. */
static void find_scope(const struct box_flags *flags, json_t *fields)
{
	g_autoptr(GError) ignored = NULL;
	g_autoptr(BoxSpec) spec = box_audit_has_scope() ? NULL : box_tool_spec(flags, &ignored);

	if (!spec && !box_audit_has_scope())
		json_object_set_new(fields, "workspace", box_json_text(flags->workspace));
}

void box_tool_log(const struct box_flags *flags, const char *tool, const json_t *arguments, bool began,
		  const GError *error)
{
	/* A command that was handed on has its line from the keeper. */
	if (box_audit_has_written() || (began && g_str_equal(tool, "exec")))
		return;
	json_t *fields = describe(tool, arguments);

	find_scope(flags, fields);
	/* A tool checks for itself an argument that only some calls need. */
	if (!error || (began && !box_error_is(error, BOX_MISSING_ARGUMENT)))
		box_audit_outcome(fields, error);
	else
		box_audit_refused(fields, error);
	/* The parser's message quotes the request. */
	if (box_error_is(error, BOX_INVALID_JSON))
		json_object_del(fields, "error");
	box_audit_in(flags->tenant, flags->session, kind_of(tool), fields);
}
