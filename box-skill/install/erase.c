#include "box-skill/install/erase.h"

#include "common/base/file.h"
#include "common/skills/skill.h"

enum {
	DEEPEST = 256 /* each level holds a descriptor */
};

static bool erase(int parent, const char *name, int depth);

/* `spared` may be NULL. */
static bool empty(int directory, const char *spared, int depth)
{
	g_autoptr(GPtrArray) names = box_list_directory(directory);

	for (guint i = 0; names && i < names->len; i++)
		if (g_strcmp0(names->pdata[i], spared) != 0 && !erase(directory, names->pdata[i], depth))
			return false;
	return names != NULL;
}

/* box_remove_tree gathers all directories in the top one, which may have no room to grow. */
static bool erase(int parent, const char *name, int depth)
{
	if (box_remove_tree(parent, name))
		return true;
	BOX_AUTO_FD int directory = depth < DEEPEST ? box_open_directory(parent, name) : -1;

	return directory >= 0 && empty(directory, NULL, depth + 1) && box_remove_tree(parent, name);
}

bool erase_tree(int parent, const char *name)
{
	return erase(parent, name, 0);
}

bool erase_package(int parent, const char *name)
{
	BOX_AUTO_FD int package = box_open_directory(parent, name);
	g_autofree char *entry = package < 0 ? NULL : box_skill_find_entry(package);

	return (!entry || empty(package, entry, 0)) && erase_tree(parent, name);
}
