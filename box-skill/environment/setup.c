#include "box-skill/environment/setup.h"

#include "box-skill/environment/run.h"
#include "box-skill/environment/shelf.h"
#include "box-skill/helper.h"
#include "box-skill/install/digest.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/options/spec-flags.h"
#include "common/skills/activation.h"
#include "common/skills/environment.h"

#include <fcntl.h>

#define SKILL_TARGET "/skill"

enum {
	DEFAULT_TIMEOUT_SEC = 1800
};

static const unsigned char hook[] = {
#include "box-skill/environment/hook.py.inc"
	0
};

/* The part of a requirement that is the package's name, as pip compares it; all of a path or a URL. */
static char *package_name(const char *requirement)
{
	size_t length = strchr(requirement, '/') ? strlen(requirement) : strcspn(requirement, "[<>=!~; ");

	return g_strdelimit(g_ascii_strdown(requirement, (gssize)length), "_.", '-');
}

/* A package that is named again replaces its earlier requirement. */
static json_t *merge_packages(const json_t *earlier, char **named)
{
	json_auto_t *all = earlier ? json_deep_copy(earlier) : json_array();
	json_auto_t *by_name = json_object();
	json_t *merged = json_array(), *requirement;
	const char *key;
	size_t i;

	for (char **package = named; package && *package; package++)
		json_array_append_new(all, box_json_text(*package));
	json_array_foreach (all, i, requirement) {
		g_autofree char *name = package_name(json_string_value(requirement) ?: "");

		json_object_set(by_name, name, requirement);
	}
	json_object_foreach (by_name, key, requirement)
		json_array_append(merged, requirement);
	return merged;
}

static void add_option(json_t *options, const char *name, const char *value)
{
	g_autofree char *option = value ? g_strdup_printf("--%s=%s", name, value) : g_strconcat("--", name, NULL);

	json_array_append_new(options, box_json_text(option));
}

static void add_given(json_t *options, const GOptionEntry *row, const struct box_flags *flags)
{
	const void *place = box_option_place(row, flags);

	if (row->arg == G_OPTION_ARG_NONE && *(const gboolean *)place)
		add_option(options, row->long_name, NULL);
	else if (row->arg == G_OPTION_ARG_FILENAME && *(char *const *)place)
		add_option(options, row->long_name, *(char *const *)place);
	else if (row->arg == G_OPTION_ARG_FILENAME_ARRAY)
		for (char **value = *(char **const *)place; value && *value; value++)
			add_option(options, row->long_name, *value);
}

/* A later setup may start in another directory, where a relative source would be another one. */
static char **with_absolute_sources(char **mounts)
{
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();
	g_autofree char *here = g_get_current_dir();

	for (char **mount = mounts; mount && *mount; mount++) {
		g_autofree char *absolute = g_build_filename(**mount == '/' ? "" : here, *mount, NULL);

		g_strv_builder_add(all, absolute);
	}
	return g_strv_builder_end(all);
}

static json_t *given_options(const struct box_flags *flags)
{
	const GOptionEntry *const tables[] = { box_profile_options, box_sandbox_options, setup_run_options };
	g_auto(GStrv) mounts = with_absolute_sources(flags->mounts);
	struct box_flags given = *flags;
	json_t *options = json_array();

	given.mounts = mounts;
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		for (const GOptionEntry *row = tables[i]; row->long_name; row++)
			add_given(options, row, &given);
	return options;
}

const GOptionEntry setup_run_options[] = {
	BOX_SHARED_VALUE("timeout", 0, timeout, "SECONDS", "give up on a skill after this long"),
	BOX_SHARED_VALUES("env", 'e', env, "KEY[=VALUE]", "set a variable, or pass on the caller's"),
	G_OPTION_ENTRY_NULL,
};

static char *digest_skill(const struct box_skill *skill, GError **error)
{
	BOX_AUTO_FD int package = open(skill->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	json_auto_t *files = digest_package(package, ".", error);
	g_autofree char *text = files ? json_dumps(files, JSON_SORT_KEYS) : NULL;

	return text ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1) : NULL;
}

/* It has a network and runs strangers' code, so it sees no workspace. */
static struct box_spec *builder_spec(const struct box_flags *flags, GError **error)
{
	struct box_flags given = *flags;

	given.for_stranger = true;
	given.needs_network = true;
	g_autoptr(BoxSpec) spec = box_spec_from_flags(&given, error);

	if (!spec || !run_check_isolated(spec, error))
		return NULL;
	if (!flags->publish)
		g_clear_pointer(&spec->publish, g_strfreev);
	if (!box_environment_is_shareable(spec)) {
		box_fail(error, BOX_BACKEND_UNAVAILABLE, "put the packages in its template",
			 "the %s backend cannot share an environment that is on this machine", spec->backend);
		return NULL;
	}
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (mount->writable) {
			box_fail(error, BOX_BAD_MOUNT, "mount it read-only", "a setup may not write in %s",
				 mount->source);
			return NULL;
		}
	}
	g_clear_pointer(&spec->workspace, g_free);
	return g_steal_pointer(&spec);
}

/* Runs python-env.sh. `words` are its arguments after the verb. */
static bool run_script(const struct box_flags *flags, const struct box_spec *spec, const char *verb, json_t *words,
		       GError **error)
{
	g_autofree char *script = g_strdup_printf("exec " BOX_PYTHON_ENV_COMMAND " %s \"$@\"", verb);
	json_auto_t *argv = json_pack("[ssss]", "/bin/sh", "-c", script, "box");
	g_auto(BoxLaunch) launch = { 0 };
	double timeout_sec;

	if (!box_run_flags(flags, &timeout_sec, &launch.workdir, &launch.env, error))
		return false;
	json_array_extend(argv, words);
	launch.argv = box_json_to_strv(argv);
	launch.env = g_environ_setenv(launch.env, BOX_PYTHON_ENV_VARIABLE, (const char *)box_python_env_script, TRUE);
	launch.env = g_environ_setenv(launch.env, "BOX_PYTHON_HOOK", (const char *)hook, TRUE);
	g_autofree char *output = run_in_sandbox(
		spec, &launch, json_pack("{sf}", "timeout_sec", flags->timeout ? timeout_sec : DEFAULT_TIMEOUT_SEC),
		error);

	return output != NULL;
}

/* Only a sandbox can tell whether its Python is still the one that the environment was built for. */
static bool still_works(const struct box_flags *flags, const struct box_spec *builder, const char *name)
{
	g_autoptr(BoxSpec) spec = run_single_spec(builder);
	g_autofree char *target = box_environment_target(spec, name);
	json_auto_t *words = json_pack("[sss]", name, SKILL_TARGET, target);
	g_autoptr(GError) failure = NULL;

	spec->log = false;
	box_environment_mount(spec, name);
	return run_script(flags, spec, "current", words, &failure);
}

static bool build(const struct box_flags *flags, struct box_spec *spec, const char *name, json_t *record,
		  GError **error)
{
	g_autoptr(Stage) stage = stage_open(spec->tenant, error);
	char *target = box_environment_target(spec, name);

	/* A virtual environment knows its own path, so it is built where commands will see it. */
	g_free(spec->workspace_target);
	spec->workspace_target = target;
	spec->workspace = stage ? shelf_prepare(stage, name, error) : NULL;
	spec->workspace_writable = true;
	/* No workspace may lie in the store, but this one is empty, and nothing else is writable. */
	json_object_clear(spec->protected);
	json_auto_t *words = json_pack("[sss]", name, SKILL_TARGET, target);

	json_array_extend(words, json_object_get(record, "packages"));
	if (!spec->workspace || !run_script(flags, spec, "setup", words, error) || !stage_lock(stage, error))
		return false;
	g_autoptr(BoxSkill) not_removed = box_store_find(spec->tenant, name, NULL, error);

	return not_removed && shelf_commit(stage, name, record, error);
}

static bool mount_skill(struct box_spec *spec, const struct box_skill *skill, GError **error)
{
	struct box_mount *mount = box_skill_mount(spec, skill, error);

	if (!mount)
		return false;
	box_spec_set_mount(spec, &(struct box_mount){ mount->source, SKILL_TARGET, false });
	box_mount_free(mount);
	return true;
}

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
	return json_equal(json_object_get(a, key), json_object_get(b, key));
}

const char *setup_environment(const struct box_flags *flags, const char *tenant, const struct box_skill *skill,
			      char **packages, bool afresh, GError **error)
{
	json_auto_t *earlier = shelf_read_record(tenant, skill->name);

	if (!earlier && !packages && !skill->python_project)
		return "not_needed";
	g_autofree char *digest = digest_skill(skill, error);
	g_autoptr(BoxSpec) spec = digest ? builder_spec(flags, error) : NULL;

	if (!spec || !mount_skill(spec, skill, error))
		return NULL;
	json_auto_t *record = json_pack("{ss so so}", "skill", digest, "packages",
					merge_packages(afresh ? NULL : json_object_get(earlier, "packages"), packages),
					"options", given_options(flags));

	if (!afresh && same_member(earlier, record, "skill") && same_member(earlier, record, "packages") &&
	    still_works(flags, spec, skill->name))
		return "up_to_date";
	if (build(flags, spec, skill->name, record, error))
		return "built";
	g_prefix_error(error, "cannot build the environment of %s: ", skill->name);
	return NULL;
}

bool setup_again(const struct box_flags *flags, const char *tenant, const char *name, GError **error)
{
	json_auto_t *record = shelf_read_record(tenant, name);

	if (!record)
		return true;
	json_auto_t *words = json_pack("[sss]", "box-skill", "setup", "--json");

	if (flags->config)
		add_option(words, "config", flags->config);
	if (tenant)
		add_option(words, "tenant", tenant);
	if (flags->no_log)
		add_option(words, "no-log", NULL);
	json_array_extend(words, json_object_get(record, "options"));
	json_array_append_new(words, json_string("--"));
	json_array_append_new(words, json_string(name));
	g_auto(GStrv) argv = box_json_to_strv(words);

	if (helper_run((const char **)argv, -1, error))
		return true;
	g_prefix_error(error, "%s has been replaced, but keeps its old environment: ", name);
	return box_refine(error, BOX_FAILED, "mend the cause, and run box skill setup");
}
