#include "box-image/cli/commands.h"
#include "box-image/cli/result.h"
#include "box-image/commit/commit.h"
#include "common/base/json.h"
#include "common/images/reference.h"
#include "common/settings/layout.h"

static int run_commit(const struct box_flags *flags, char **arguments, GError **error)
{
	g_auto(BoxReference) reference = { 0 };
	g_autofree char *tenant = NULL;

	if (!box_check_session_name(arguments[0], error) || !box_reference_parse(arguments[1], &reference, error) ||
	    !box_choose_tenant(flags->tenant, &tenant, error))
		return 0;
	g_autoptr(BoxSpec) spec = box_spec_new(tenant);

	spec->session = g_strdup(arguments[0]);
	json_auto_t *image = commit_session(spec, reference.name, error);

	if (image)
		result_print(flags, reference.name, "committed", image);
	return 0;
}

const struct box_command image_commit_command = {
	.name = "image commit",
	.arguments = "SESSION NAME",
	.summary = "Keep what a --writable-root session has installed, as an image",
	.min_arguments = 2,
	.max_arguments = 2,
	.run = run_commit,
};
