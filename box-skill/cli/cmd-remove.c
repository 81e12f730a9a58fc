#include "box-skill/cli/audit.h"
#include "box-skill/cli/commands.h"
#include "box-skill/cli/outcome.h"
#include "box-skill/environment/shelf.h"
#include "box-skill/install/locate.h"
#include "box-skill/install/stage.h"
#include "common/settings/layout.h"

static int run_remove(const struct box_flags *flags, char **names, GError **error)
{
	json_auto_t *outcomes = json_array();
	g_autofree char *tenant = NULL;
	g_autoptr(Stage) stage =
		box_choose_tenant(flags->tenant, &tenant, error) ? stage_open_to_remove(tenant, error) : NULL;

	if (!stage || !stage_lock(stage, error))
		return 0;
	for (char **name = names; *name; name++) {
		g_autoptr(GError) failure = NULL;
		g_autofree char *directory = locate_package(tenant, stage->store, stage->store_path, *name, &failure);

		if (directory && stage_remove(stage, directory, &failure) && shelf_remove(stage, *name, &failure))
			outcome_add(outcomes, *name, "removed", NULL, flags->json);
		else
			outcome_fail(outcomes, *name, "failed", NULL, failure, flags->json);
		box_audit_in(tenant, NULL, "skill", skill_change("remove", *name, failure));
	}
	return outcome_finish(outcomes, flags->json);
}

const struct box_command skill_remove_command = {
	.name = "skill remove",
	.arguments = "NAME...",
	.summary = "Delete skills from the store",
	.min_arguments = 1,
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_remove,
};
