/* Creating and updating a skill. */
#include "box-skill/langbot/author.h"

#include "box-skill/document.h"
#include "box-skill/install/copy.h"
#include "box-skill/install/stage.h"
#include "box-skill/langbot/folder.h"
#include "box-skill/langbot/package.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/settings/config.h"
#include "common/skills/store.h"

#include <unistd.h>

static const json_t *given_fields(const struct request *request, GError **error)
{
	const json_t *fields = json_object_get(request->data, "skill");

	return json_is_object(fields) || box_fail(error, BOX_BAD_ARGUMENT, NULL, "skill must be an object") ? fields
													    : NULL;
}

/* In a new skill a blank stands for the package's own value; in an update it clears the field. */
static json_t *collect_changes(const json_t *fields, const char *name, bool keep_blanks)
{
	static const char *const keys[] = { "display_name", "description", "instructions" };
	json_t *changes = json_pack("{ss}", "name", name);

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		json_t *value = json_object_get(fields, keys[i]);
		const char *text = json_string_value(value);

		if (value && (keep_blanks || !text || strspn(text, " \t\r\n") < json_string_length(value)))
			json_object_set(changes, keys[i], value);
	}
	return changes;
}

static bool write_document(struct box_tree_writer *draft, const json_t *changes, GError **error)
{
	g_autofree char *text = skill_document_edit(NULL, 0, changes, error);
	BOX_AUTO_FD int file = text ? box_tree_file(draft, "SKILL.md", false, error) : -1;

	return file >= 0 && box_tree_write(draft, file, "SKILL.md", text, strlen(text), error);
}

/* The copy is made with the rights of the workspace's owner, so it holds nothing that a command could not read. */
static bool copy_folder(struct box_tree_writer *draft, const struct folder *folder, int store, GError **error)
{
	g_autofree char *entry = box_skill_find_entry(folder->fd);
	g_auto(BoxRights) rights = { 0 };
	struct stat owner;

	if (!entry)
		return box_fail(error, BOX_BAD_SKILL, NULL, "%s holds no SKILL.md", folder->path);
	if (geteuid() == 0 && (fstat(folder->root, &owner) < 0 || fchown(draft->root, owner.st_uid, -1) < 0))
		return box_fail_errno(error, "cannot make a directory in the skill store");
	return box_act_as_owner_of(&rights, folder->root, error) &&
	       copy_package(draft, folder->fd, ".", folder->path, store, error);
}

/* `folder` may be NULL. */
static bool stage_new(struct stage *stage, const struct folder *folder, json_t *changes, GError **error)
{
	struct box_tree_writer draft = { .root = stage->directory, .uid = -1, .gid = -1, .limits = stage_limits };
	BOX_AUTO_FD int root = box_tree_directory(&draft, STAGE_DRAFT, error);

	draft.root = root;
	if (root < 0 ||
	    !(folder ? copy_folder(&draft, folder, stage->store, error) && package_edit(root, changes, error)
		     : write_document(&draft, changes, error)))
		return false;
	g_autoptr(BoxSkill) staged = stage_copy(stage, root, ".", box_json_string(changes, "name"), error);

	return staged != NULL;
}

static gboolean has_path(const void *skill, const void *path)
{
	return g_str_equal(((const struct box_skill *)skill)->path, path);
}

/* A package that is in the store already stays where it is, under its new name. */
static bool adopt(const struct stage *stage, const struct folder *folder, json_t *changes, GError **error)
{
	g_autoptr(GPtrArray) packages = box_skills_discover(stage->store_path, NULL, error);

	if (packages && !g_ptr_array_find_with_equal_func(packages, folder->path, has_path, NULL))
		return box_fail(error, BOX_BAD_SKILL, NULL, "%s is not one of the store's packages", folder->path);
	return packages && package_edit(folder->fd, changes, error);
}

static bool create(const char *tenant, const struct folder *folder, json_t *changes, GError **error)
{
	const char *name = box_json_string(changes, "name");
	bool in_place = folder && folder->in_store;

	if (folder && !*folder->inner)
		return box_fail(error, BOX_BAD_ARGUMENT, "move the skill's files to a folder of their own",
				"the whole of %s cannot become a skill", folder->path);
	g_autoptr(Stage) stage = stage_open(tenant, error);

	if (!stage || (!in_place && !stage_new(stage, folder, changes, error)) || !stage_lock(stage, error))
		return false;
	g_autoptr(BoxSkill) other = box_store_find(tenant, name, NULL, NULL);

	if (other)
		return box_fail(error, BOX_SKILL_EXISTS, NULL, "a skill named %s already exists", name);
	return in_place ? adopt(stage, folder, changes, error) : stage_commit(stage, name, name, false, NULL, error);
}

static json_t *answer_with(const struct request *request, const char *name, GError **error)
{
	g_autoptr(BoxSkill) skill = box_store_find(request->tenant, name, NULL, error);

	return skill ? json_pack("{so}", "skill", request_describe(skill)) : NULL;
}

json_t *action_create(const struct request *request, GError **error)
{
	const json_t *fields = given_fields(request, error);
	g_autofree char *name = fields ? request_text(fields, "name", NULL, error) : NULL;
	g_autofree char *root =
		name && box_skill_check_name(name, error) ? request_text(fields, "package_root", "", error) : NULL;
	g_autoptr(Folder) folder = root && *root ? folder_open(request->tenant, root, error) : NULL;

	if (!root || (*root && !folder))
		return NULL;
	json_auto_t *changes = collect_changes(fields, name, false);

	return create(request->tenant, folder, changes, error) ? answer_with(request, name, error) : NULL;
}

static bool check_unmoved(const struct box_skill *skill, const json_t *fields, GError **error)
{
	g_autofree char *name = request_text(fields, "name", "", error);
	g_autofree char *root = name ? request_text(fields, "package_root", "", error) : NULL;

	if (!root)
		return false;
	if (*name && !g_str_equal(name, skill->name))
		return box_fail(error, BOX_BAD_ARGUMENT, "create a new skill", "%s cannot be renamed", skill->name);
	g_autofree char *real = realpath(root, NULL);

	return !*root || g_strcmp0(real, skill->path) == 0 ||
	       box_fail(error, BOX_BAD_ARGUMENT, "create a new skill", "the package_root of %s cannot change",
			skill->name);
}

json_t *action_update(const struct request *request, GError **error)
{
	const json_t *fields = given_fields(request, error);
	g_autoptr(BoxSkill) skill =
		fields && box_config_require_enabled("changing skills", error) ? request_skill(request, error) : NULL;
	BOX_AUTO_FD int package = skill && check_unmoved(skill, fields, error) ? package_open(skill, error) : -1;

	if (package < 0)
		return NULL;
	json_auto_t *changes = collect_changes(fields, skill->name, true);
	g_auto(BoxQuotaHold) hold = { 0 };
	g_auto(BoxRights) rights = { 0 };

	box_quota_hold_configured_store(&hold, request->tenant);
	bool edited = box_act_as_owner_of(&rights, package, error) && package_edit(package, changes, error);

	box_rights_restore(&rights);
	return edited ? answer_with(request, skill->name, error) : NULL;
}
