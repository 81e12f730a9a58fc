#include "common/skills/environment.h"

#include "common/settings/layout.h"
#include "common/spec/abilities.h"
#include "common/spec/skill-place.h"

#include <stdlib.h>

const unsigned char box_python_env_script[] = {
#include "common/skills/python-env.sh.inc"
	0
};

char *box_environment_target(const struct box_spec *spec, const char *name)
{
	g_autofree char *place = g_strconcat(BOX_ENVIRONMENT_PREFIX, name, NULL);

	return g_build_filename(spec->workspace_target, BOX_SKILLS_DIRECTORY, place, NULL);
}

bool box_environment_is_shareable(const struct box_spec *spec)
{
	const struct box_abilities *backend = box_backend_find(spec->backend);

	return !backend || backend->live_mounts;
}

void box_environment_mount(struct box_spec *spec, const char *name)
{
	g_autofree char *store = box_skills_path(spec->tenant);
	g_autofree char *path = g_build_filename(store, BOX_ENVIRONMENTS, name, BOX_ENVIRONMENT_VENV, NULL);
	g_autofree char *target = box_environment_target(spec, name);
	char source[PATH_MAX];

	if (box_environment_is_shareable(spec) && realpath(path, source) && g_utf8_validate(source, -1, NULL))
		box_spec_set_mount(spec, &(struct box_mount){ source, target, false });
}
