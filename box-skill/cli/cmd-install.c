#include "box-skill/cli/audit.h"
#include "box-skill/cli/commands.h"
#include "box-skill/environment/setup.h"
#include "box-skill/install/source.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/layout.h"
#include "common/skills/langbot-store.h"
#include "common/skills/store.h"

#include <stdio.h>

static char **only, *sha256, *charset;
static gboolean force, dry_run;

static bool refuse_missing(const struct source *source, const char *wanted, GError **error)
{
	g_autoptr(GString) causes = g_string_new(NULL);

	for (size_t i = 0; i < json_array_size(source->problems); i++)
		g_string_append_printf(causes, "%s%s", i ? "\n" : " that loads: ",
				       box_json_string(json_array_get(source->problems, i), "error"));
	if (wanted)
		return box_fail(error, BOX_SKILL_NOT_FOUND, "--dry-run without --only lists its skills",
				"%s has no skill \"%s\"%s", source->label, wanted, causes->str);
	if (causes->len)
		return box_fail(error, BOX_BAD_SKILL, NULL, "%s has no skill%s", source->label, causes->str);
	return box_fail(error, BOX_SKILL_NOT_FOUND, "a skill is a folder with a SKILL.md", "%s has no SKILL.md",
			source->label);
}

/* --only takes a skill's name, its path in the source, or its folder's name, in that order. */
static struct box_skill *find_wanted(const struct source *source, const char *wanted)
{
	struct box_skill *by_path = NULL, *by_folder = NULL;

	for (guint i = 0; i < source->skills->len; i++) {
		struct box_skill *skill = source->skills->pdata[i];

		if (g_str_equal(skill->name, wanted))
			return skill;
		if (g_str_equal(source_path_of(source, skill), wanted))
			by_path = skill;
		if (!by_folder && g_str_equal(strrchr(skill->path, '/') + 1, wanted))
			by_folder = skill;
	}
	return by_path ? by_path : by_folder;
}

static bool collect_wanted(const struct source *source, GHashTable *wanted, GError **error)
{
	g_auto(GStrv) names = box_store_split_names(only);

	for (char **name = names; *name; name++) {
		struct box_skill *skill = find_wanted(source, *name);

		if (!skill)
			return refuse_missing(source, *name, error);
		g_hash_table_add(wanted, skill);
	}
	return g_hash_table_size(wanted) > 0 || box_fail(error, BOX_USAGE, NULL, "--only names no skill");
}

/* One skill for each name. The rest go to `skipped`. */
static GPtrArray *choose(const struct source *source, json_t *skipped, GError **error)
{
	g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) chosen = g_ptr_array_new();
	const struct box_skill *last = NULL;

	if (only ? !collect_wanted(source, wanted, error)
		 : !source->skills->len && !refuse_missing(source, NULL, error))
		return NULL;
	for (guint i = 0; i < source->skills->len; i++) {
		struct box_skill *skill = source->skills->pdata[i];

		if (only && !g_hash_table_contains(wanted, skill))
			continue;
		if (last && g_str_equal(last->name, skill->name)) {
			json_array_append_new(skipped,
					      json_pack("{ss so so}", "name", skill->name, "source_path",
							box_json_text(source_path_of(source, skill)), "in_favour_of",
							box_json_text(source_path_of(source, last))));
			continue;
		}
		g_ptr_array_add(chosen, skill);
		last = skill;
	}
	return g_steal_pointer(&chosen);
}

/* Stages every skill and finds each its directory, so that whatever can be refused is before any is installed. */
static GPtrArray *prepare(struct stage *stage, const char *tenant, const struct source *source, const GPtrArray *chosen,
			  GError **error)
{
	g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);

	if (box_langbot_store_has_taken_over(stage->store)) {
		box_fail(error, BOX_PERMISSION_DENIED, "upload it in LangBot; `box skill pack` makes the zip",
			 "LangBot keeps the skills in %s itself, and would not see one that box put there",
			 stage->store_path);
		return NULL;
	}
	for (guint i = 0; i < chosen->len; i++)
		if (!source_stage(source, chosen->pdata[i], stage, error))
			return NULL;
	g_autoptr(GPtrArray) installed = stage_lock(stage, error) ? box_store_list(tenant, NULL, error) : NULL;

	if (!installed)
		return NULL;
	for (guint i = 0; i < chosen->len; i++) {
		const struct box_skill *skill = chosen->pdata[i];
		char *directory = stage_place(stage, installed, skill->name, force, error);

		if (!directory)
			return NULL;
		g_ptr_array_add(directories, directory);
	}
	return g_steal_pointer(&directories);
}

static void announce(const struct box_skill *skill, const char *path, bool replaced)
{
	static const char *const verbs[2][2] = { { "Installed", "Replaced" }, { "Would install", "Would replace" } };
	g_autofree char *shown = box_printable_line(path);

	printf("%s %s in %s\n", verbs[dry_run][replaced], skill->name, shown);
	for (size_t i = 0; i < json_array_size(skill->warnings); i++)
		box_warn("%s: %s", skill->name, json_string_value(json_array_get(skill->warnings, i)));
}

static bool install(struct stage *stage, const struct source *source, const struct box_skill *skill,
		    const char *directory, json_t *done, bool as_json, GError **error)
{
	json_auto_t *origin = source_origin_of(source, skill);
	g_autofree char *path = g_build_filename(stage->store_path, directory, NULL);
	bool replaced = g_file_test(path, G_FILE_TEST_EXISTS);

	if (!dry_run && !stage_commit(stage, skill->name, directory, force, origin, error)) {
		g_prefix_error(error, "stopped at %s, with %zu installed: ", skill->name, json_array_size(done));
		return false;
	}
	json_array_append_new(done, json_pack("{ss so so sO sb sO}", "name", skill->name, "description",
					      box_json_text(skill->description), "path", box_json_text(path),
					      "source_path", json_object_get(origin, "package"), "replaced", replaced,
					      "warnings", skill->warnings));
	if (!as_json)
		announce(skill, path, replaced);
	return true;
}

static void report(json_t *done, json_t *skipped, json_t *problems, bool as_json)
{
	json_t *item;
	size_t i;

	if (as_json) {
		box_json_print_new(json_pack("{sb sb sO sO sO}", "ok", true, "dry_run", dry_run, "skills", done,
					     "skipped", skipped, "problems", problems));
		return;
	}
	(void)fflush(stdout);
	json_array_foreach (skipped, i, item)
		box_warn("left out %s: the name %s is taken by %s; --only with its path picks it instead",
			 box_json_string(item, "source_path"), box_json_string(item, "name"),
			 box_json_string(item, "in_favour_of"));
	json_array_foreach (problems, i, item)
		box_warn("left out: %s", box_json_string(item, "error"));
}

/* Of a failure only the code is kept, since the message may hold a URL's secrets. */
static void log_install(const char *tenant, const json_t *origin, const char *name, const GError *error)
{
	if (dry_run)
		return;
	const char *location = box_json_string(origin, "location");
	g_autoptr(GUri) url = location ? g_uri_parse(location, G_URI_FLAGS_ENCODED, NULL) : NULL;
	g_autofree char *bare = url ? g_uri_to_string_partial(url, G_URI_HIDE_USERINFO | G_URI_HIDE_QUERY) : NULL;
	json_t *change = skill_change("install", name, error);

	if (!location || *location != '/')
		location = bare ? bare : box_json_string(origin, "repository");
	json_object_del(change, "error");
	json_object_set_new(change, "source", box_json_text(location));
	box_audit_in(tenant, NULL, "skill", change);
}

/* One failure does not stop the others, and the first is the one reported. */
static bool rebuild_environments(const struct box_flags *flags, const char *tenant, const json_t *done, GError **error)
{
	json_t *skill;
	size_t i;

	json_array_foreach (done, i, skill) {
		g_autoptr(GError) later = NULL;

		if (!setup_again(flags, tenant, box_json_string(skill, "name"), *error ? &later : error) && later)
			box_warn("%s", later->message);
	}
	return !*error;
}

static int run_install(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *origin = source_parse(arguments[0], sha256, charset, error);
	json_auto_t *done = json_array();
	json_auto_t *skipped = json_array();
	g_autofree char *tenant = NULL;

	if (!origin || !box_choose_tenant(flags->tenant, &tenant, error))
		return 0;
	g_autoptr(Stage) stage = stage_open(tenant, error);
	g_autoptr(Source) source = stage ? source_open(stage, origin, error) : NULL;
	g_autoptr(GPtrArray) chosen = source ? choose(source, skipped, error) : NULL;
	g_autoptr(GPtrArray) directories = chosen ? prepare(stage, tenant, source, chosen, error) : NULL;

	if (!directories) {
		log_install(tenant, origin, NULL, *error);
		return 0;
	}
	for (guint i = 0; i < chosen->len; i++) {
		const struct box_skill *skill = chosen->pdata[i];
		bool installed = install(stage, source, skill, directories->pdata[i], done, flags->json, error);

		log_install(tenant, origin, skill->name, *error);
		if (!installed)
			return 0;
	}
	stage_unlock(stage);
	if (!dry_run && !rebuild_environments(flags, tenant, done, error))
		return 0;
	if (only)
		json_array_clear(source->problems);
	report(done, skipped, source->problems, flags->json);
	return 0;
}

static const GOptionEntry install_options[] = {
	BOX_VALUES("only", 0, &only, "A,B", "install just these skills, by name or by path in the source"),
	BOX_FLAG("force", 0, &force, "replace skills that are installed already"),
	BOX_FLAG("dry-run", 0, &dry_run, "check everything and install nothing"),
	BOX_VALUE("sha256", 0, &sha256, "HEX", "refuse an archive with another digest"),
	BOX_VALUE("archive-charset", 0, &charset, "CHARSET", "the character set of the archive's names, such as GBK"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command skill_install_command = {
	.name = "skill install",
	.arguments = "SOURCE",
	.summary = "Install the skills of a directory, an archive, a URL or a GitHub repository",
	.options = { install_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_install,
};
