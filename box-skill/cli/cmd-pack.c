#include "box-skill/cli/commands.h"
#include "box-skill/helper.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/skills/skill.h"

#include <fcntl.h>
#include <stdio.h>

static char *output_flag;

static int run_pack(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autofree char *path = g_canonicalize_filename(arguments[0], NULL);
	BOX_AUTO_FD int package = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (package < 0)
		return box_fail_errno(error, "cannot open the skill %s", path);
	g_autoptr(BoxSkill) skill = box_skill_load(package, path, error);

	if (!skill)
		return 0;
	g_autofree char *output = output_flag ? g_strdup(output_flag) : g_strconcat(skill->name, ".zip", NULL);
	g_autofree char *shown = box_printable_line(output);

	if (!helper_run((const char *[]){ "box-skill-archive", "pack", path, skill->name, output, NULL }, package,
			error))
		return 0;
	if (flags->json)
		box_json_print_new(json_pack("{sb ss so sO}", "ok", true, "name", skill->name, "path",
					     box_json_text(output), "warnings", skill->warnings));
	else
		puts(shown);
	for (size_t i = 0; !flags->json && i < json_array_size(skill->warnings); i++)
		box_warn("%s/%s: %s", path, skill->entry_file, json_string_value(json_array_get(skill->warnings, i)));
	return 0;
}

static const GOptionEntry pack_options[] = {
	BOX_VALUE("output", 'o', &output_flag, "FILE", "write this file, not ./NAME.zip"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command skill_pack_command = {
	.name = "skill pack",
	.arguments = "DIR",
	.summary = "Make a reproducible zip of a skill",
	.options = { pack_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_pack,
};
