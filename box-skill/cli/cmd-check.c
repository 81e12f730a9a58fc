/* box skill check */
#include "box-skill/cli/commands.h"
#include "box-skill/cli/outcome.h"
#include "box-skill/environment/check.h"
#include "box-skill/environment/setup.h"
#include "common/options/spec-flags.h"
#include "common/settings/config.h"
#include "common/skills/store.h"
#include "common/spec/launch.h"

enum {
	DEFAULT_TIMEOUT_SEC = 120
};

static void report(json_t *outcomes, const char *name, json_t *missing, bool as_json)
{
	json_auto_t *details = json_pack("{sO}", "missing", missing);
	g_autofree char *words = check_describe(missing);
	g_autoptr(GError) failure = NULL;

	if (json_array_size(missing) == 0) {
		outcome_add(outcomes, name, "ready", details, as_json);
		return;
	}
	box_fail(&failure, BOX_NOT_FOUND,
		 "`box skill setup NAME [--with PACKAGE]` installs Python packages; programs come from the host or the "
		 "image, and variables from -e",
		 "%s lacks %s", name, words);
	outcome_fail(outcomes, name, "not_ready", details, failure, as_json);
}

static char **all_names(const char *tenant, GError **error)
{
	g_autoptr(GPtrArray) skills = box_store_list(tenant, NULL, error);
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();

	for (guint i = 0; skills && i < skills->len; i++)
		g_strv_builder_add(names, ((const struct box_skill *)skills->pdata[i])->name);
	return skills ? g_strv_builder_end(names) : NULL;
}

static int run_check(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *outcomes = json_array();
	g_auto(BoxLaunch) given = { 0 };
	double timeout_sec;

	if (!box_config_require_enabled("running commands", error) ||
	    !box_run_flags(flags, &timeout_sec, &given.workdir, &given.env, error))
		return 0;
	g_autoptr(BoxSpec) spec = box_spec_from_flags(flags, error);

	if (!spec)
		return 0;
	if (!flags->publish)
		g_clear_pointer(&spec->publish, g_strfreev);
	g_auto(GStrv) names = *arguments ? g_strdupv(arguments) : all_names(spec->tenant, error);

	if (!names)
		return 0;
	if (!flags->timeout)
		timeout_sec = DEFAULT_TIMEOUT_SEC;
	for (char **name = names; *name; name++) {
		g_autoptr(GError) failure = NULL;
		g_autoptr(BoxSkill) skill = box_store_find(spec->tenant, *name, NULL, &failure);
		json_auto_t *missing = skill ? check_find_missing(spec, skill, given.env, timeout_sec, &failure) : NULL;

		if (missing)
			report(outcomes, *name, missing, flags->json);
		else
			outcome_fail(outcomes, *name, "failed", NULL, failure, flags->json);
	}
	return outcome_finish(outcomes, flags->json);
}

const struct box_command skill_check_command = {
	.name = "skill check",
	.arguments = "[NAME...]",
	.summary = "Say whether skills can run here, and what they lack",
	.options = { box_workspace_options, box_profile_options, box_sandbox_options, setup_run_options },
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_check,
};
