#include "common/tools/filter.h"

#include "common/skills/store.h"
#include "common/tools/table.h"

static char **flag;

const GOptionEntry box_tool_filter_options[] = {
	BOX_TOOLS_OPTION(&flag),
	G_OPTION_ENTRY_NULL,
};

bool box_tool_check_name(const char *name, GError **error)
{
	g_autoptr(GString) hint = g_string_new(NULL);

	for (const struct box_tool *tool = box_tools; tool->name; tool++) {
		if (g_str_equal(tool->name, name))
			return true;
		g_string_append_printf(hint, "%s%s", hint->len ? ", " : "box's tools are ", tool->name);
	}
	return box_fail(error, BOX_USAGE, hint->str, "--tools: there is no tool \"%s\"", name);
}

static bool check_names(char *const *names, GError **error)
{
	for (; names && *names; names++)
		if (!box_tool_check_name(*names, error))
			return false;
	return true;
}

bool box_tool_filter_names(char ***names, GError **error)
{
	*names = box_store_split_names(flag);
	return check_names(*names, error);
}

const char *box_tool_withheld(const char *tool, const struct box_spec *spec, char *const *named)
{
	static const char *const writers[] = { "write", "edit", "register_skill", NULL };
	static const char *const for_skills[] = { "activate", "register_skill", NULL };

	if (named)
		return g_strv_contains((const char *const *)named, tool) ? NULL : BOX_TOOL_NOT_NAMED;
	if (spec->bound && !*spec->bound && g_strv_contains(for_skills, tool))
		return "--only allows no skills";
	return !spec->workspace_writable && g_strv_contains(writers, tool) ? "it writes, and the workspace is read-only"
									   : NULL;
}

bool box_tool_check_allowed(const char *tool, GError **error)
{
	g_auto(GStrv) names = NULL;

	if (!box_tool_filter_names(&names, error))
		return false;
	if (!names || g_strv_contains((const char *const *)names, tool))
		return true;
	g_autofree char *list = g_strjoinv(", ", names);
	g_autofree char *hint = *list ? g_strconcat("the tools on offer are ", list, NULL) : NULL;

	return box_fail(error, BOX_PERMISSION_DENIED, hint, "the tool %s is not on offer (--tools)", tool);
}
