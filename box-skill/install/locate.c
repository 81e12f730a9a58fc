#include "box-skill/install/locate.h"

#include "common/base/file.h"
#include "common/skills/store.h"

#include <fcntl.h>

/* A package that does not load has no name but its directory's. */
static bool is_broken_package(int store, const char *name)
{
	if (!box_skill_check_name(name, NULL))
		return false;
	BOX_AUTO_FD int package = box_open_directory(store, name);
	g_autofree char *entry = package < 0 ? NULL : box_skill_find_entry(package);
	g_autoptr(BoxSkill) skill = entry ? box_skill_load(package, name, NULL) : NULL;

	return entry && !skill;
}

char *locate_package(const char *tenant, int store, const char *root, const char *name, GError **error)
{
	g_autoptr(BoxSkill) skill = box_store_find(tenant, name, NULL, error);

	if (skill)
		return g_strdup(box_path_beneath(skill->path, root));
	if (!is_broken_package(store, name))
		return NULL;
	g_clear_error(error);
	return g_strdup(name);
}
