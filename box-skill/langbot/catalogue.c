/* Listing, finding and deleting skills. */
#include "box-skill/langbot/catalogue.h"

#include "box-skill/environment/shelf.h"
#include "box-skill/install/stage.h"
#include "box-skill/langbot/folder.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/skills/store.h"

static int newest_first(const void *left, const void *right)
{
	const struct box_skill *a = *(struct box_skill *const *)left, *b = *(struct box_skill *const *)right;

	return (a->updated_at < b->updated_at) - (a->updated_at > b->updated_at);
}

json_t *action_list(const struct request *request, GError **error)
{
	json_auto_t *problems = json_array();
	g_autoptr(GPtrArray) skills = box_store_list(request->tenant, problems, error);
	const json_t *problem;
	size_t at;

	if (!skills)
		return NULL;
	/* The answer has no place for these, so the server's log has them. */
	json_array_foreach (problems, at, problem)
		box_warn("%s", box_json_string(problem, "error"));
	json_t *described = json_array();

	g_ptr_array_sort(skills, newest_first);
	for (guint i = 0; i < skills->len; i++)
		json_array_append_new(described, request_describe(skills->pdata[i]));
	return json_pack("{so}", "skills", described);
}

json_t *action_get(const struct request *request, GError **error)
{
	g_autoptr(BoxSkill) skill = request_skill(request, error);

	if (!skill && !box_error_is(*error, BOX_SKILL_NOT_FOUND))
		return NULL;
	g_clear_error(error);
	return json_pack("{so}", "skill", skill ? request_describe(skill) : json_null());
}

static struct box_skill *load_only_package(const struct folder *folder, const char *hidden, GError **error)
{
	g_autoptr(GPtrArray) found = folder_find_packages(folder->fd, hidden, folder->path, error);

	if (!found)
		return NULL;
	if (found->len > 1) {
		box_fail(error, BOX_AMBIGUOUS_MATCH, "give the directory of one",
			 "%s holds %u skills, such as %s and %s", folder->path, found->len, (char *)found->pdata[0],
			 (char *)found->pdata[1]);
		return NULL;
	}
	g_autofree char *path = g_build_filename(folder->path, found->pdata[0], NULL);
	BOX_AUTO_FD int package = folder_open_beneath(folder->fd, found->pdata[0]);

	return box_skill_load(package, path, error);
}

json_t *action_scan(const struct request *request, GError **error)
{
	g_autofree char *path = request_text(request->data, "path", NULL, error);
	g_autoptr(Folder) folder = path ? folder_open(request->tenant, path, error) : NULL;

	if (!folder)
		return NULL;
	const char *hidden = request->tenant || *folder->inner ? NULL : "tenants";
	g_auto(BoxRights) rights = { 0 };
	g_autoptr(BoxSkill) skill =
		box_act_as_owner_of(&rights, folder->root, error) ? load_only_package(folder, hidden, error) : NULL;

	box_rights_restore(&rights);
	return skill ? request_describe(skill) : NULL;
}

json_t *action_delete(const struct request *request, GError **error)
{
	g_autoptr(Stage) stage = stage_open_to_remove(request->tenant, error);
	g_autoptr(BoxSkill) skill = stage && stage_lock(stage, error) ? request_skill(request, error) : NULL;

	if (!skill || !stage_remove(stage, box_path_beneath(skill->path, stage->store_path), error) ||
	    !shelf_remove(stage, skill->name, error))
		return NULL;
	return json_pack("{ss}", "deleted", skill->name);
}
