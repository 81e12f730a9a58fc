/* box skill list, show and prompt: the store as people and models see it. */
#include "box-skill/cli/commands.h"

#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/settings/layout.h"
#include "common/skills/catalogue.h"
#include "common/skills/store.h"

#include <stdio.h>

enum {
	SUMMARY_LENGTH = 72,
	MAX_SHOWN_FILES = 1000,
};

static char **only;

static GPtrArray *list_skills(json_t *problems, const char *tenant_flag, GError **error)
{
	g_auto(GStrv) bound = box_store_split_names(only);
	g_autofree char *tenant = NULL;

	if (!box_choose_tenant(tenant_flag, &tenant, error))
		return NULL;
	return box_store_list_bound(tenant, bound, problems, error);
}

static void warn_of_problems(const json_t *problems)
{
	const json_t *problem;
	size_t i;

	json_array_foreach (problems, i, problem)
		box_warn("%s", box_json_string(problem, "error"));
}

static void warn_about(const struct box_skill *skill)
{
	const json_t *warning;
	size_t i;

	json_array_foreach (skill->warnings, i, warning)
		box_warn("%s/%s: %s", skill->path, skill->entry_file, json_string_value(warning));
}

static char *on_one_line(const char *text)
{
	return g_strdelimit(g_strdup(text), "\n\r\t", ' ');
}

static char *summary_of(const char *description)
{
	g_autofree char *line = on_one_line(description);

	if (g_utf8_strlen(line, -1) <= SUMMARY_LENGTH)
		return g_steal_pointer(&line);
	*g_utf8_offset_to_pointer(line, SUMMARY_LENGTH - 3) = '\0';
	return g_strconcat(line, "...", NULL);
}

static void print_list(const GPtrArray *skills)
{
	g_autoptr(GPtrArray) rows = box_table_new();

	if (skills->len > 0)
		BOX_TABLE_ADD(rows, "NAME", "DESCRIPTION");
	for (guint i = 0; i < skills->len; i++) {
		const struct box_skill *skill = skills->pdata[i];
		g_autofree char *summary = summary_of(skill->description);

		BOX_TABLE_ADD(rows, skill->name, summary);
		warn_about(skill);
	}
	box_print_table(rows);
}

static void print_list_as_json(const GPtrArray *skills, const json_t *problems)
{
	g_autofree char *problems_text = box_json_dump(problems);
	g_autoptr(GString) json = g_string_new(NULL);

	fputs("{\"ok\":true,\"skills\":[", stdout);
	for (guint i = 0; i < skills->len; i++) {
		box_skill_append_json(g_string_assign(json, i ? "," : ""), skills->pdata[i]);
		fputs(json->str, stdout);
	}
	printf("],\"problems\":%s}\n", problems_text);
}

static int run_list(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	json_auto_t *problems = json_array();
	g_autoptr(GPtrArray) skills = list_skills(problems, flags->tenant, error);

	if (!skills)
		return 0;
	if (!flags->json) {
		print_list(skills);
		warn_of_problems(problems);
		return 0;
	}
	print_list_as_json(skills, problems);
	return 0;
}

static void print_skill(const struct box_skill *skill, const GPtrArray *files, bool cut)
{
	g_autoptr(GPtrArray) rows = box_table_new();
	g_autofree char *description = on_one_line(skill->description);
	g_autofree char *instructions = box_printable(skill->instructions);

	BOX_TABLE_ADD(rows, "name", skill->name);
	if (!g_str_equal(skill->display_name, skill->name))
		BOX_TABLE_ADD(rows, "display name", skill->display_name);
	BOX_TABLE_ADD(rows, "description", description);
	BOX_TABLE_ADD(rows, "path", skill->path);
	for (guint i = 0; i < files->len; i++)
		BOX_TABLE_ADD(rows, i ? "" : "files", files->pdata[i]);
	if (cut)
		BOX_TABLE_ADD(rows, "", "(and more)");
	box_print_table(rows);
	printf("\n%s\n", g_strchomp(instructions));
	warn_about(skill);
}

static int run_show(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autofree char *tenant = NULL;
	bool cut;

	if (!box_choose_tenant(flags->tenant, &tenant, error))
		return 0;
	g_autoptr(BoxSkill) skill = box_store_find(tenant, arguments[0], NULL, error);

	if (!skill)
		return 0;
	g_autoptr(GPtrArray) files = box_skill_list_files(skill, MAX_SHOWN_FILES, &cut);

	if (!flags->json) {
		print_skill(skill, files, cut);
		return 0;
	}
	json_t *result = json_pack("{sb}", "ok", true);

	g_ptr_array_add(files, NULL);
	json_object_update_new(result, box_skill_to_json(skill));
	json_object_update_new(result, json_pack("{sO so so sb}", "front_matter", skill->front_matter, "instructions",
						 box_json_text(skill->instructions), "files",
						 box_json_from_strv((char **)files->pdata), "files_truncated", cut));
	box_json_print_new(result);
	return 0;
}

static int run_prompt(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	json_auto_t *problems = json_array();
	g_autoptr(GPtrArray) skills = list_skills(only ? NULL : problems, flags->tenant, error);

	if (!skills)
		return 0;
	g_autoptr(GString) block = box_catalogue(skills);

	if (flags->json) {
		box_json_print_new(
			json_pack("{sb so sO}", "ok", true, "prompt", box_json_text(block->str), "problems", problems));
		return 0;
	}
	fputs(block->str, stdout);
	warn_of_problems(problems);
	return 0;
}

const struct box_command skill_list_command = {
	.name = "skill list",
	.summary = "List the installed skills, and those that do not load",
	.run = run_list,
};

const struct box_command skill_show_command = {
	.name = "skill show",
	.arguments = "NAME",
	.summary = "Show a skill's description, files and instructions",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_show,
};

static const GOptionEntry prompt_options[] = {
	BOX_VALUES("only", 0, &only, "A,B", "list only these skills"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command skill_prompt_command = {
	.name = "skill prompt",
	.summary = "Print the <available_skills> block for a system prompt",
	.options = { prompt_options },
	.run = run_prompt,
};
