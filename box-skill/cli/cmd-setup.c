/* box skill setup */
#include "box-skill/cli/audit.h"
#include "box-skill/cli/commands.h"
#include "box-skill/cli/outcome.h"
#include "box-skill/environment/setup.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/skills/store.h"

static char **packages;
static gboolean afresh;

static const GOptionEntry setup_options[] = {
	BOX_VALUES("with", 0, &packages, "PACKAGE", "install this Python package too, now and in later setups"),
	BOX_FLAG("fresh", 0, &afresh, "build it anew, and forget the packages that were named before"),
	G_OPTION_ENTRY_NULL,
};

static bool check_packages(GError **error)
{
	for (char **package = packages; package && *package; package++)
		if (!**package || **package == '-' || !g_utf8_validate(*package, -1, NULL))
			return box_fail(error, BOX_USAGE,
					"pip takes its options as variables, as in -e PIP_INDEX_URL=URL",
					"--with needs a package, such as pypdf or 'pypdf>=4', not \"%s\"", *package);
	return true;
}

static int run_setup(const struct box_flags *flags, char **names, GError **error)
{
	json_auto_t *outcomes = json_array();
	g_autofree char *tenant = NULL;

	if (!check_packages(error) || !box_config_require_enabled("changing skills", error) ||
	    !box_choose_tenant(flags->tenant, &tenant, error))
		return 0;
	for (char **name = names; *name; name++) {
		g_autoptr(GError) failure = NULL;
		g_autoptr(BoxSkill) skill = box_store_find(tenant, *name, NULL, &failure);
		const char *status = skill ? setup_environment(flags, tenant, skill, packages, afresh, &failure) : NULL;
		json_t *change = skill_change("setup", *name, failure);

		if (status)
			outcome_add(outcomes, *name, status, NULL, flags->json);
		else
			outcome_fail(outcomes, *name, "failed", NULL, failure, flags->json);
		if (!flags->json && g_strcmp0(status, "not_needed") == 0)
			box_warn(
				"%s lists no requirements: `box skill check` finds what it imports, and --with adds it",
				*name);
		/* pip's message may hold the secrets of an index's URL. */
		json_object_del(change, "error");
		box_audit_in(tenant, NULL, "skill", change);
	}
	return outcome_finish(outcomes, flags->json);
}

const struct box_command skill_setup_command = {
	.name = "skill setup",
	.arguments = "NAME...",
	.summary = "Build skills' Python environments, for every workspace to share",
	.options = { setup_options, box_profile_options, box_sandbox_options, setup_run_options },
	.min_arguments = 1,
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_setup,
};
