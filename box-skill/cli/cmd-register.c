/*
 * box call register_skill. The folder is copied twice: to a draft, with no more rights than the file tools have, and
 * from there, once the model's changes are in it, to a package with the store's owner.
 */
#include "box-skill/cli/audit.h"
#include "box-skill/cli/commands.h"
#include "box-skill/document.h"
#include "box-skill/install/copy.h"
#include "box-skill/install/stage.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/skills/registration.h"
#include "common/skills/store.h"
#include "common/tools/tool.h"
#include "common/workspace/workspace.h"

#include <fcntl.h>
#include <unistd.h>

static int make_draft(const struct box_spec *spec, const struct stage *stage, GError **error)
{
	struct stat owner;

	if (mkdirat(stage->directory, STAGE_DRAFT, 0700) == 0) {
		BOX_AUTO_FD int draft =
			openat(stage->directory, STAGE_DRAFT, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		if (draft >= 0 && (geteuid() != 0 || !spec->workspace ||
				   (stat(spec->workspace, &owner) == 0 && fchown(draft, owner.st_uid, -1) == 0)))
			return g_steal_fd(&draft);
	}
	box_fail_errno(error, "cannot make a directory in the skill store");
	return -1;
}

/* Returns the folder's name in its normal form. */
static char *copy_folder(const struct box_spec *spec, const char *path, int draft, int store, GError **error)
{
	g_autoptr(BoxWorkspace) workspace = box_workspace_open(spec, error);
	g_autofree char *shown = NULL;
	struct stat st;
	BOX_AUTO_FD int folder = workspace ? box_workspace_open_existing(workspace, path, &st, &shown, error) : -1;

	if (folder < 0)
		return NULL;
	g_autofree char *entry = S_ISDIR(st.st_mode) ? box_skill_find_entry(folder) : NULL;
	struct box_tree_writer tree = { .root = draft, .uid = -1, .gid = -1, .limits = stage_limits };

	if (g_str_equal(shown, BOX_WORKSPACE))
		box_fail(error, BOX_BAD_ARGUMENT, "move the skill's files to a folder of their own",
			 "the whole workspace cannot become a skill");
	else if (!box_path_beneath(shown, BOX_WORKSPACE))
		box_fail(error, BOX_OUTSIDE_WORKSPACE, "move the folder into " BOX_WORKSPACE,
			 "Path escapes the workspace boundary: %s", shown);
	else if (!entry)
		box_fail(error, BOX_BAD_SKILL, "give a folder, and write a SKILL.md in it first",
			 S_ISDIR(st.st_mode) ? "%s holds no SKILL.md" : "%s is not a folder", shown);
	else if (copy_package(&tree, folder, ".", shown, store, error))
		return g_steal_pointer(&shown);
	return NULL;
}

/* Models send a blank for what they mean to leave out. */
static json_t *collect_changes(const json_t *arguments)
{
	static const char *const keys[] = { "name", "display_name", "description", "instructions" };
	json_t *changes = json_object();

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		const char *value = box_json_string(arguments, keys[i]);

		if (value && value[strspn(value, " \t\r\n")])
			json_object_set_new(changes, keys[i], json_string(value));
	}
	return changes;
}

static struct box_skill *finish_draft(int draft, const char *shown, const json_t *arguments, GError **error)
{
	json_auto_t *changes = collect_changes(arguments);
	g_autofree char *entry = json_object_size(changes) > 0 ? box_skill_find_entry(draft) : NULL;
	struct box_change change = { .edit = skill_document_change, .user = changes };

	if (entry && !box_change_file(draft, entry, entry, &change, error))
		return NULL;
	return box_skill_load(draft, shown, error);
}

static void drop_those_of_removed_skills(int store, int registered)
{
	g_autoptr(GPtrArray) names = box_list_directory(registered);

	for (guint i = 0; names && i < names->len; i++)
		if (faccessat(store, names->pdata[i], F_OK, AT_SYMLINK_NOFOLLOW) < 0)
			unlinkat(registered, names->pdata[i], 0);
}

/* The store is locked, and the package is about to be renamed into it. */
static bool record_workspace(const struct box_spec *spec, const struct stage *stage, const struct box_skill *staged,
			     GError **error)
{
	struct box_tree_writer store = {
		.root = stage->store, .uid = stage->tree.uid, .gid = stage->tree.gid, .limits = stage_limits
	};
	g_autofree char *path = g_build_filename(BOX_REGISTRATIONS, staged->name, NULL);
	g_autofree char *text = box_registration_text(staged->path, spec->workspace);

	if (!text)
		return box_fail_errno(error, "cannot record who registered %s", staged->name);
	BOX_AUTO_FD int registered = box_tree_directory(&store, BOX_REGISTRATIONS, error);

	if (registered < 0)
		return false;
	drop_those_of_removed_skills(store.root, registered);
	BOX_AUTO_FD int file = box_tree_file(&store, path, false, error);

	return file >= 0 && box_tree_write(&store, file, path, text, strlen(text), error) &&
	       (fsync(file) == 0 || box_fail_errno(error, "cannot write %s", path));
}

/* An unbound name is refused whether or not it is taken, so the answer gives no skill away. */
static bool install(const struct box_spec *spec, struct stage *stage, int draft, const char *name, GError **error)
{
	if (!box_spec_binds(spec, name))
		return box_fail(error, BOX_PERMISSION_DENIED, "the operator can add the name to --only",
				"cannot register %s: that name is not among the skills allowed here", name);
	g_autoptr(BoxSkill) staged = stage_copy(stage, draft, ".", name, error);
	g_autoptr(GPtrArray) installed =
		staged && stage_lock(stage, error) ? box_store_list(spec->tenant, NULL, error) : NULL;
	g_autofree char *directory = installed ? stage_place(stage, installed, name, false, error) : NULL;

	if (directory && record_workspace(spec, stage, staged, error) &&
	    stage_commit(stage, name, directory, false, NULL, error))
		return true;
	if (box_error_is(*error, BOX_SKILL_EXISTS)) {
		g_clear_error(error);
		box_fail(error, BOX_SKILL_EXISTS,
			 "give another name; if you registered that skill, activate it and change it with edit",
			 "a skill named %s already exists", name);
	}
	return false;
}

/* The draft is in the store, so it is measured with the rest. */
static bool check_quota(const struct box_spec *spec, const char *name, GError **error)
{
	struct box_quota quota;

	return !spec->disk_mb ||
	       (box_quota_measure(&quota, spec, true, error) && box_quota_check(&quota, 0, 1, name, error));
}

static json_t *describe(const struct box_skill *skill, const char *source_path)
{
	g_autofree char *mount_path = g_build_filename(BOX_SKILLS_TARGET, skill->name, NULL);
	json_t *description = box_skill_to_json(skill);

	json_object_set_new(description, "path", json_string(mount_path));
	return json_pack("{sb ss so so}", "registered", true, "skill_name", skill->name, "source_path",
			 box_json_text(source_path), "skill", description);
}

static json_t *register_folder(const struct box_spec *spec, const json_t *arguments, GError **error)
{
	if (!spec->workspace_writable) {
		box_fail(error, BOX_READ_ONLY, "only the operator can allow writing",
			 "cannot register a skill: the profile %s is read-only", spec->profile);
		return NULL;
	}
	g_autoptr(Stage) stage = stage_open(spec->tenant, error);
	g_auto(BoxQuotaHold) hold = { 0 };

	box_quota_hold_store(&hold, spec->tenant, spec->disk_mb, spec->disk_entries);
	BOX_AUTO_FD int draft = stage ? make_draft(spec, stage, error) : -1;
	g_autofree char *shown =
		draft < 0 ? NULL : copy_folder(spec, box_json_string(arguments, "path"), draft, stage->store, error);
	g_autoptr(BoxSkill) skill = shown ? finish_draft(draft, shown, arguments, error) : NULL;

	return skill && check_quota(spec, skill->name, error) && install(spec, stage, draft, skill->name, error)
		       ? describe(skill, shown)
		       : NULL;
}

static json_t *register_tool(const struct box_flags *flags G_GNUC_UNUSED, const struct box_spec *spec,
			     const json_t *arguments, GError **error)
{
	json_t *result = register_folder(spec, arguments, error);
	json_t *change = skill_change("register", box_json_string(result, "skill_name"), *error);

	json_object_set(change, "source", json_object_get(arguments, "path"));
	box_audit(spec, "skill", change);
	return result;
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "register_skill", register_tool, error);
}

const struct box_command call_register_skill_command =
	BOX_TOOL_COMMAND("register_skill", "Make a skill of a folder in the workspace", run_call);
