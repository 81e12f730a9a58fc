#include "box-skill/cli/commands.h"
#include "box-skill/cli/outcome.h"
#include "box-skill/install/digest.h"
#include "box-skill/install/lfs.h"
#include "box-skill/install/record.h"
#include "common/base/file.h"
#include "common/settings/layout.h"
#include "common/skills/store.h"

#include <fcntl.h>
#include <sys/file.h>

static void verify(int store, const char *name, const char *directory, json_t *outcomes, bool as_json)
{
	g_autoptr(GError) failure = NULL;
	json_auto_t *record = NULL;

	if (record_read(store, directory, &record, &failure) && !record) {
		outcome_add(outcomes, name, "not_recorded", NULL, as_json);
		return;
	}
	json_auto_t *files = record ? digest_package(store, directory, &failure) : NULL;
	json_auto_t *changes = files ? digest_compare(json_object_get(record, "files"), files) : NULL;

	if (digest_count_changes(changes) > 0)
		box_fail(&failure, BOX_SKILL_MODIFIED, "box skill update --force NAME restores it",
			 "%s has changed since it was installed", name);
	else if (files && !lfs_refuse_pointers(store, directory, &failure))
		g_clear_pointer(&changes, json_decref);
	if (failure)
		outcome_fail(outcomes, name, changes ? "modified" : "failed", changes, failure, as_json);
	else
		outcome_add(outcomes, name, "intact", changes, as_json);
}

/* {DIRECTORY: NAME}. A package that an edit has broken no longer loads, so its record has to name it. */
static json_t *list_packages(const char *tenant, const char *root, int store, GError **error)
{
	g_autoptr(GPtrArray) skills = box_store_list(tenant, NULL, error);

	if (!skills)
		return NULL;
	g_autoptr(GPtrArray) recorded = record_list(store);
	json_t *packages = json_object();

	for (guint i = 0; i < skills->len; i++) {
		const struct box_skill *skill = skills->pdata[i];

		json_object_set_new_nocheck(packages, box_path_beneath(skill->path, root), json_string(skill->name));
	}
	for (guint i = 0; i < recorded->len; i++)
		if (!json_object_get(packages, recorded->pdata[i]))
			json_object_set_new(packages, recorded->pdata[i], json_string(recorded->pdata[i]));
	return packages;
}

static bool check_known(const char *tenant, json_t *packages, const char *name, GError **error)
{
	const char *directory;
	json_t *known;

	json_object_foreach (packages, directory, known)
		if (g_str_equal(json_string_value(known), name))
			return true;
	g_autoptr(BoxSkill) skill = box_store_find(tenant, name, NULL, error);

	return skill != NULL;
}

static int run_verify(const struct box_flags *flags, char **names, GError **error)
{
	json_auto_t *outcomes = json_array();
	g_autofree char *tenant = NULL;
	const char *directory;
	json_t *name;

	if (!box_choose_tenant(flags->tenant, &tenant, error))
		return 0;
	g_autofree char *root = box_skills_path(tenant);
	BOX_AUTO_FD int store = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	BOX_AUTO_FD int lock = openat(store, BOX_STORE_PRIVATE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* An install between reading a record and reading its files would look like an edit. */
	if (lock >= 0)
		flock(lock, LOCK_SH);
	json_auto_t *packages = list_packages(tenant, root, store, error);

	if (!packages)
		return 0;
	for (char **wanted = names; *wanted; wanted++)
		if (!check_known(tenant, packages, *wanted, error))
			return 0;
	json_object_foreach (packages, directory, name)
		if (!*names || g_strv_contains((const char *const *)names, json_string_value(name)))
			verify(store, json_string_value(name), directory, outcomes, flags->json);
	return outcome_finish(outcomes, flags->json);
}

const struct box_command skill_verify_command = {
	.name = "skill verify",
	.arguments = "[NAME...]",
	.summary = "Find the files that changed since skills were installed",
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_verify,
};
