#include "box-skill/langbot/folder.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/walk.h"
#include "common/settings/layout.h"
#include "common/skills/store.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

enum {
	SEARCH_DEPTH = 2
};

int folder_open_beneath(int directory, const char *path)
{
	return box_open_beneath(directory, *path ? path : ".", O_PATH | O_DIRECTORY);
}

static bool starts_with_part(const char *path, const char *part)
{
	return g_str_has_prefix(path, part) && strcspn(path, "/") == strlen(part);
}

/* Without a tenant, the store and the workspace hold those of every tenant. */
static bool is_own(const char *tenant, const char *inner)
{
	return inner && !starts_with_part(inner, BOX_STORE_PRIVATE) && (tenant || !starts_with_part(inner, "tenants"));
}

struct folder *folder_open(const char *tenant, const char *path, GError **error)
{
	g_autofree char *store = box_skills_path(tenant);
	g_autofree char *workspace = box_workspace_path(tenant);
	g_autoptr(Folder) folder = g_new(struct folder, 1);

	*folder = (struct folder){ .fd = -1, .root = -1, .path = realpath(path, NULL) };
	if (folder->path) {
		folder->in_store = box_path_beneath(folder->path, store) != NULL;
		folder->inner = box_path_beneath(folder->path, folder->in_store ? store : workspace);
	}
	if (!is_own(tenant, folder->inner)) {
		box_fail(error, BOX_OUTSIDE_WORKSPACE, NULL,
			 "\"%.1000s\" is not a directory in this tenant's workspace or skill store", path);
		return NULL;
	}
	folder->root = box_openat2(AT_FDCWD, folder->in_store ? store : workspace, O_PATH | O_DIRECTORY, 0,
				   RESOLVE_NO_SYMLINKS);
	folder->fd = folder->root < 0 ? -1 : folder_open_beneath(folder->root, folder->inner);
	return folder->fd >= 0 || box_fail_errno(error, "cannot open %s", path) ? g_steal_pointer(&folder) : NULL;
}

void folder_free(struct folder *folder)
{
	box_close_fd(&folder->fd);
	box_close_fd(&folder->root);
	g_free(folder->path);
	g_free(folder);
}

static void search(struct box_walk *walk, GPtrArray *found)
{
	BOX_AUTO_FD int directory = folder_open_beneath(walk->directory, walk->name);
	g_autofree char *entry = directory < 0 ? NULL : box_skill_find_entry(directory);

	if (entry)
		g_ptr_array_add(found, g_strdup(walk->path));
	else if (walk->depth < SEARCH_DEPTH)
		box_walk_enter_fd(walk, g_steal_fd(&directory));
}

GPtrArray *folder_find_packages(int directory, const char *hidden, const char *label, GError **error)
{
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
	g_auto(BoxWalk) walk = { 0 };

	box_walk_start(&walk, directory, ".", "");
	do
		if (!box_skill_is_litter(walk.name) && (walk.depth != 1 || g_strcmp0(walk.name, hidden) != 0))
			search(&walk, found);
	while (box_walk_next(&walk));
	g_ptr_array_sort(found, box_compare_strings);
	if (found->len > 0)
		return g_steal_pointer(&found);
	box_fail(error, BOX_BAD_SKILL, NULL, "there is no SKILL.md in %s, or up to %d levels beneath it", label,
		 SEARCH_DEPTH);
	return NULL;
}
