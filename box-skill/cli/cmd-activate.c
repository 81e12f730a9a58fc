/* box skill activate, box call activate */
#include "box-skill/cli/audit.h"
#include "box-skill/cli/commands.h"
#include "box-skill/environment/check.h"
#include "box-skill/environment/run.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/config.h"
#include "common/skills/activation.h"
#include "common/skills/catalogue.h"
#include "common/skills/environment.h"
#include "common/skills/store.h"
#include "common/tools/tool.h"

#include <stdio.h>

enum {
	MAX_LISTED_FILES = 200,
	MAX_QUERY = 1024,
	CHECK_TIMEOUT_SEC = 20,
};

static void append_files(GString *text, const json_t *result, bool as_markup)
{
	json_t *file;
	size_t i;

	json_array_foreach (json_object_get(result, "files"), i, file) {
		g_autofree char *line = box_printable_line(json_string_value(file));
		g_autofree char *markup = as_markup ? g_markup_escape_text(line, -1) : NULL;

		g_string_append_printf(text, "- %s\n", markup ? markup : line);
	}
	if (box_json_bool(result, "files_truncated"))
		g_string_append(text, "There are more; glob finds them.\n");
}

/* A check that cannot be made does not keep a skill from being used: the result is then null. */
static json_t *find_missing(const struct box_flags *flags, const struct box_spec *session,
			    const struct box_skill *skill)
{
	g_autoptr(BoxSpec) spec = run_single_spec(session);
	g_autoptr(GError) failure = NULL;
	g_auto(BoxLaunch) given = { 0 };
	double unused;

	spec->trial = true;
	if (!box_environment_is_shareable(spec) || !box_run_flags(flags, &unused, &given.workdir, &given.env, &failure))
		return json_null();
	return check_find_missing(spec, skill, given.env, CHECK_TIMEOUT_SEC, &failure) ?: json_null();
}

static void append_missing(GString *text, const json_t *result, bool as_markup)
{
	g_autofree char *words = check_describe(json_object_get(result, "missing"));
	g_autofree char *markup = as_markup ? g_markup_escape_text(words, -1) : NULL;

	if (*words)
		g_string_append_printf(text,
				       "Missing here: %s. What needs these will fail. The operator can add Python "
				       "packages with `box skill setup`.\n",
				       markup ? markup : words);
}

/* A name that loads needs no escaping. The package's place on the host is no business of a model's. */
static json_t *content_for_model(const struct box_skill *skill, const json_t *result)
{
	const char *path = box_json_string(result, "mount_path");
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text,
			"<command-message>The skill \"%s\" is now active.</command-message>\n<skill-activation>\n"
			"<skill-name>%s</skill-name>\n<mount-path>%s</mount-path>\n<package-root>%s</package-root>\n\n"
			"## Instructions\n%s\n\n## Runtime Context\n"
			"Relative paths in the instructions start at %s. Commands can read and run what is there, "
			"but must put their output elsewhere in /workspace.\n",
			skill->name, skill->name, path, path, skill->instructions, path);
	if (skill->python_project)
		g_string_append(text, "A command that names that path gets the skill's Python requirements.\n");
	append_missing(text, result, true);
	g_string_append(text, "\nIts files:\n");
	append_files(text, result, true);
	g_string_append(text, "</skill-activation>");
	return box_json_text(text->str);
}

static json_t *describe(const struct box_flags *flags, const struct box_spec *spec, const struct box_skill *skill)
{
	g_autofree char *path = g_build_filename(spec->workspace_target, BOX_SKILLS_DIRECTORY, skill->name, NULL);
	bool cut = false;
	g_autoptr(GPtrArray) files = box_skill_list_files(skill, MAX_LISTED_FILES, &cut);
	json_t *names = json_array();

	for (guint i = 0; files && i < files->len; i++)
		json_array_append_new(names, box_json_text(files->pdata[i]));
	json_t *result = json_pack("{sb sb ss ss sO ss so sb}", "ok", true, "activated", true, "skill_name",
				   skill->name, "mount_path", path, "activated_skill_names", spec->activated,
				   "session_id", spec->session, "files", names, "files_truncated", cut);

	json_object_set_new(result, "missing", find_missing(flags, spec, skill));
	json_object_set_new(result, "content", content_for_model(skill, result));
	return result;
}

static struct box_skill *activate(const struct box_spec *spec, const char *name, GError **error)
{
	if (!box_config_require_enabled("activating skills", error))
		return NULL;
	g_autoptr(BoxSkill) skill = box_store_find(spec->tenant, name, spec->bound, error);
	bool done = skill && box_activate(spec, skill, error);

	box_audit(spec, "skill", skill_change("activate", skill ? skill->name : name, *error));
	return done ? g_steal_pointer(&skill) : NULL;
}

static void print_for_person(const struct box_skill *skill, const json_t *result)
{
	g_autofree char *instructions = box_printable(skill->instructions);
	g_autoptr(GString) text = g_string_new(g_strchomp(instructions));

	g_string_append_printf(text, "\n\nFiles in %s:\n", box_json_string(result, "mount_path"));
	append_files(text, result, false);
	append_missing(text, result, false);
	fputs(text->str, stdout);
}

static int run_activate(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autoptr(BoxSpec) spec = box_tool_spec(flags, error);
	g_autoptr(BoxSkill) skill = spec ? activate(spec, arguments[0], error) : NULL;

	if (!skill)
		return 0;
	json_auto_t *result = describe(flags, spec, skill);

	json_object_set_new(result, "instructions", box_json_text(skill->instructions));
	if (flags->json)
		box_json_print(result);
	else
		print_for_person(skill, result);
	return 0;
}

static json_t *search(const struct box_spec *spec, const char *query, GError **error)
{
	if (strlen(query) > MAX_QUERY) {
		box_fail(error, BOX_TOO_LARGE, "give a few words", "\"query\" is longer than %d bytes", MAX_QUERY);
		return NULL;
	}
	g_autoptr(GPtrArray) skills = box_catalogue_skills(spec->tenant, spec->bound);

	return box_catalogue_search(skills, query);
}

static json_t *activate_tool(const struct box_flags *flags, const struct box_spec *spec, const json_t *arguments,
			     GError **error)
{
	const char *name = box_json_string(arguments, "skill_name"), *query = box_json_string(arguments, "query");

	if (!name == !query) {
		box_fail(error, name ? BOX_BAD_ARGUMENT : BOX_MISSING_ARGUMENT,
			 "skill_name opens a skill, and query finds one",
			 "activate needs the argument \"skill_name\" or \"query\"%s", name ? ", not both" : "");
		return NULL;
	}
	if (query)
		return search(spec, query, error);
	g_autoptr(BoxSkill) skill = activate(spec, name, error);

	return skill ? describe(flags, spec, skill) : NULL;
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "activate", activate_tool, error);
}

/* Not --edit-skills: that is given with each call, and an activation does not carry it. */
static const GOptionEntry activate_options[] = {
	BOX_SHARED_VALUES("only", 0, only, "A,B", "act as if there were no skills but these"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command skill_activate_command = {
	.name = "skill activate",
	.arguments = "NAME",
	.summary = "Print a skill's instructions, and mount it in a session",
	.options = { box_session_options, box_workspace_options, box_profile_options, box_sandbox_options,
		     activate_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_activate,
};

const struct box_command call_activate_command =
	BOX_TOOL_COMMAND("activate", "Get a skill's instructions, and mount it in the session", run_call);
