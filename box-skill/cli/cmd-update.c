#include "box-skill/cli/audit.h"
#include "box-skill/cli/commands.h"
#include "box-skill/cli/outcome.h"
#include "box-skill/environment/setup.h"
#include "box-skill/install/digest.h"
#include "box-skill/install/locate.h"
#include "box-skill/install/record.h"
#include "box-skill/install/source.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/skills/store.h"

#include <fcntl.h>

static char *sha256;
static gboolean force, dry_run;

static const struct box_skill *find_named(const struct source *source, const char *name, const char *package)
{
	const struct box_skill *found = NULL;

	for (guint i = 0; i < source->skills->len; i++) {
		const struct box_skill *skill = source->skills->pdata[i];

		if (g_str_equal(skill->name, name) &&
		    (!found || g_strcmp0(source_path_of(source, skill), package) == 0))
			found = skill;
	}
	return found;
}

/* A skill that has moved within its source is found by its name, and one renamed in the store by its directory's. */
static const struct box_skill *find_again(const struct source *source, const json_t *job, GError **error)
{
	const char *name = box_json_string(job, "name"), *package = box_json_string(job, "package");
	const struct box_skill *found =
		find_named(source, name, package) ?: find_named(source, box_json_string(job, "directory"), package);

	if (!found)
		box_fail(error, BOX_SKILL_NOT_FOUND, "box skill install --dry-run shows what it has",
			 "%s no longer has a skill %s that loads", source->label, name);
	return found;
}

static bool refuse_edits(const char *name, json_t *edits, json_t *outcomes, bool as_json)
{
	g_autoptr(GError) failure = NULL;

	box_fail(&failure, BOX_SKILL_MODIFIED, "give --force to overwrite them",
		 "%s was not updated, because it has local edits", name);
	outcome_fail(outcomes, name, "modified", edits, failure, as_json);
	return true;
}

/* Returns false with an error, or adds the outcome. */
static bool update_skill(struct stage *stage, const struct source *source, const json_t *job, json_t *outcomes,
			 bool as_json, GError **error)
{
	const char *name = box_json_string(job, "name"), *directory = box_json_string(job, "directory");
	const struct box_skill *skill = find_again(source, job, error);
	json_auto_t *record = NULL;

	if (!skill || !source_stage(source, skill, stage, error) || !stage_lock(stage, error) ||
	    !record_read(stage->store, directory, &record, error))
		return false;
	if (!json_equal(json_object_get(record, "origin"), json_object_get(job, "origin")))
		return box_fail(error, BOX_BUSY, "try again", "%s was removed or replaced meanwhile", name);
	json_t *recorded = json_object_get(record, "files");
	json_auto_t *fresh = digest_package(stage->directory, skill->name, error);
	json_auto_t *local = fresh ? digest_package(stage->store, directory, error) : NULL;

	if (!local)
		return false;
	json_auto_t *changes = digest_compare(local, fresh);
	json_auto_t *edits = digest_compare(recorded, local);
	json_auto_t *origin = source_origin_of(source, skill);
	bool differs = digest_count_changes(changes) > 0;

	if (json_equal(recorded, fresh) && !(force && differs) && !sha256) {
		json_auto_t *none = digest_compare(NULL, NULL);

		outcome_add(outcomes, name, "up_to_date", none, as_json);
		return true;
	}
	if (differs && digest_count_changes(edits) > 0 && !force)
		return refuse_edits(name, edits, outcomes, as_json);
	if (!dry_run && !stage_commit(stage, skill->name, directory, true, origin, error))
		return false;
	outcome_add(outcomes, name, dry_run ? "outdated" : "updated", changes, as_json);
	return true;
}

/* Of a failure only the code is kept, since the message may hold a URL's secrets. */
static void log_update(const char *tenant, const json_t *outcome)
{
	if (dry_run || g_str_equal(box_json_string(outcome, "status"), "up_to_date"))
		return;
	json_t *change = skill_change("update", box_json_string(outcome, "name"), NULL);

	if (!box_json_bool(outcome, "ok"))
		json_object_update_new(
			change, json_pack("{ss sO}", "outcome", "failed", "code", json_object_get(outcome, "code")));
	box_audit_in(tenant, NULL, "skill", change);
}

/* Skills from one source share one download. */
static void update_group(const char *tenant, const json_t *group, json_t *outcomes, bool as_json)
{
	g_autoptr(GError) unreachable = NULL;
	g_autoptr(Stage) stage = stage_open(tenant, &unreachable);
	g_autoptr(Source) source = stage ? source_open(stage, json_object_get(group, "origin"), &unreachable) : NULL;
	json_t *job;
	size_t i;

	json_array_foreach (json_object_get(group, "jobs"), i, job) {
		g_autoptr(GError) failure = NULL;

		if (!source || !update_skill(stage, source, job, outcomes, as_json, &failure))
			outcome_fail(outcomes, box_json_string(job, "name"), "failed", NULL,
				     source ? failure : unreachable, as_json);
		log_update(tenant, json_array_get(outcomes, json_array_size(outcomes) - 1));
	}
}

static void add_job(json_t *groups, const char *name, const char *directory, json_t *recorded)
{
	json_auto_t *origin = json_deep_copy(recorded);

	json_object_del(origin, "package");
	if (sha256)
		json_object_set_new(origin, "sha256", box_json_text(sha256));
	g_autofree char *key = box_json_dump(origin);

	if (!json_object_get(groups, key))
		json_object_set_new(groups, key, json_pack("{sO s[]}", "origin", origin, "jobs"));
	json_array_append_new(json_object_get(json_object_get(groups, key), "jobs"),
			      json_pack("{ss so sO ss?}", "name", name, "directory", box_json_text(directory), "origin",
					recorded, "package", box_json_string(recorded, "package")));
}

static void plan(int store, const char *name, const char *directory, bool named, json_t *groups, json_t *outcomes,
		 bool as_json)
{
	g_autoptr(GError) failure = NULL;
	json_auto_t *record = NULL;

	if (record_read(store, directory, &record, &failure) && json_is_object(json_object_get(record, "origin")))
		add_job(groups, name, directory, json_object_get(record, "origin"));
	else if (!failure && named)
		box_fail(&failure, BOX_NOT_FOUND, "box skill install --force SOURCE gives it one",
			 "%s has no recorded source", name);
	if (failure)
		outcome_fail(outcomes, name, "failed", NULL, failure, as_json);
}

/* {NAME: DIRECTORY}, of every skill that loads if there are no names. */
static json_t *choose(const char *tenant, const char *root, int store, char **names, GError **error)
{
	g_autoptr(GPtrArray) skills = box_store_list(tenant, NULL, error);

	if (!skills)
		return NULL;
	json_auto_t *chosen = json_object();

	for (guint i = 0; i < skills->len; i++) {
		const struct box_skill *skill = skills->pdata[i];

		if (!*names || g_strv_contains((const char *const *)names, skill->name))
			json_object_set_new(chosen, skill->name,
					    json_string_nocheck(box_path_beneath(skill->path, root)));
	}
	for (; *names; names++) {
		if (json_object_get(chosen, *names))
			continue;
		g_autofree char *directory = locate_package(tenant, store, root, *names, error);

		if (!directory)
			return NULL;
		json_object_set_new(chosen, *names, json_string_nocheck(directory));
	}
	return json_incref(chosen);
}

static void rebuild_environments(const struct box_flags *flags, const char *tenant, json_t *outcomes)
{
	json_t *outcome;
	size_t i;

	json_array_foreach (outcomes, i, outcome) {
		g_autoptr(GError) failure = NULL;

		if (!g_str_equal(box_json_string(outcome, "status"), "updated") ||
		    setup_again(flags, tenant, box_json_string(outcome, "name"), &failure))
			continue;
		json_object_update_new(outcome, box_error_to_json(failure));
		if (!flags->json)
			box_print_error(failure);
	}
}

static int run_update(const struct box_flags *flags, char **names, GError **error)
{
	json_auto_t *outcomes = json_array();
	json_auto_t *groups = json_object();
	g_autofree char *tenant = NULL;
	const char *name, *key;
	json_t *directory, *group;

	if (sha256 && !*names)
		return box_fail(error, BOX_USAGE, NULL, "--sha256 needs the names of the skills in that archive");
	if (!box_config_require_enabled("changing skills", error) || !box_choose_tenant(flags->tenant, &tenant, error))
		return 0;
	g_autofree char *root = box_skills_path(tenant);
	BOX_AUTO_FD int store = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	json_auto_t *chosen = choose(tenant, root, store, names, error);

	if (!chosen)
		return 0;
	json_object_foreach (chosen, name, directory)
		plan(store, name, json_string_value(directory), *names, groups, outcomes, flags->json);
	json_object_foreach (groups, key, group)
		update_group(tenant, group, outcomes, flags->json);
	rebuild_environments(flags, tenant, outcomes);
	return outcome_finish(outcomes, flags->json);
}

static const GOptionEntry update_options[] = {
	BOX_FLAG("force", 0, &force, "overwrite local edits"),
	BOX_FLAG("dry-run", 0, &dry_run, "say what would change"),
	BOX_VALUE("sha256", 0, &sha256, "HEX", "the archive's new digest"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command skill_update_command = {
	.name = "skill update",
	.arguments = "[NAME...]",
	.summary = "Fetch skills again from where they were installed, and say what changed",
	.options = { update_options },
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_update,
};
