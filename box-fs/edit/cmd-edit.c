/* box fs edit, box call edit */
#include "box-fs/change-file.h"
#include "box-fs/commands.h"
#include "box-fs/edit/loose.h"
#include "box-fs/edit/substitute.h"
#include "box-fs/lookalike.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/tools/tool.h"

static char *old_flag, *new_flag, *charset_flag;
static gboolean all_flag;

static json_t *edit_file(const struct box_spec *spec, struct substitution asked, const char *charset_given,
			 GError **error)
{
	g_autoptr(Charset) charset = charset_open(charset_given, error);
	g_autofree char *name = charset ? resolve_lookalike(spec, asked.name, error) : NULL;
	struct box_change change = { .edit = substitute, .user = &asked };

	asked.name = name;
	asked.charset = charset;
	json_t *result = name ? change_file(spec, name, &change, error) : NULL;

	if (!result)
		return NULL;
	g_autofree char *matched = describe_overlooked(asked.overlooked);

	json_object_update_new(result, json_pack("{ss so* so*}", "matched", matched, "replacements",
						 asked.all ? json_integer((json_int_t)asked.count) : NULL, "lossy",
						 asked.lossy ? json_true() : NULL));
	return result;
}

static struct span argument(const json_t *arguments, const char *name)
{
	const json_t *value = json_object_get(arguments, name);

	return (struct span){ json_string_value(value), json_string_length(value) };
}

static json_t *edit_tool(const struct box_flags *flags G_GNUC_UNUSED, const struct box_spec *spec,
			 const json_t *arguments, GError **error)
{
	struct substitution asked = { .name = box_json_string(arguments, "path"),
				      .old = argument(arguments, "old_string"),
				      .new = argument(arguments, "new_string"),
				      .all = box_json_bool(arguments, "replace_all") };

	return edit_file(spec, asked, box_json_string(arguments, "charset"), error);
}

static int run_edit(const struct box_flags *flags, char **arguments, GError **error)
{
	if (!old_flag || !new_flag)
		return box_fail(error, BOX_USAGE, "usage: box fs edit PATH --old TEXT --new TEXT [--all]",
				"box fs edit needs %s", old_flag ? "--new" : "--old");
	box_config_set("edit_skills", "true", "box fs", NULL); /* this is the operator's command, not a model's */
	struct substitution asked = { .name = arguments[0],
				      .old = { old_flag, strlen(old_flag) },
				      .new = { new_flag, strlen(new_flag) },
				      .all = all_flag };
	g_autoptr(BoxSpec) spec = box_tool_spec(flags, error);
	json_auto_t *result = spec ? edit_file(spec, asked, charset_flag, error) : NULL;

	if (result && flags->json)
		box_json_print(result);
	else if (result && !g_str_equal(box_json_string(result, "matched"), "exact"))
		box_warn("%s: the old text was found but for its %s", asked.name, box_json_string(result, "matched"));
	return 0;
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "edit", edit_tool, error);
}

static const GOptionEntry edit_options[] = {
	BOX_VALUE("old", 0, &old_flag, "TEXT", "the text to replace, which must occur once"),
	BOX_VALUE("new", 0, &new_flag, "TEXT", "the text to put in its place"),
	BOX_FLAG("all", 0, &all_flag, "replace every occurrence"),
	BOX_VALUE("charset", 0, &charset_flag, "NAME", "the file's character set, if it is not UTF-8"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command fs_edit_command = {
	.name = "fs edit",
	.arguments = "PATH",
	.summary = "Replace a passage of a file, and change no other byte",
	.options = { edit_options, box_session_options, box_workspace_options, box_profile_options,
		     box_checkpoint_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_edit,
};

const struct box_command call_edit_command = BOX_TOOL_COMMAND("edit", "Replace a passage of a file", run_call);
