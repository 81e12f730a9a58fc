#include "common/options/flags.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/options/flag-values.h"
#include "common/settings/config.h"
#include "common/settings/profile-flags.h"
#include "common/settings/setting.h"
#include "common/skills/store.h"
#include "common/spec/spec.h"

enum {
	MAX_TIMEOUT_SEC = 365 * 86400
};

const GOptionEntry box_general_options[] = {
	BOX_SHARED_VALUE("config", 0, config, "FILE", "read the settings from this file ($BOX_CONFIG)"),
	BOX_SHARED_VALUE("tenant", 0, tenant, "NS", "use this LangBot tenant's data"),
	BOX_SHARED_FLAG("json", 0, json, "print one JSON object, for a failure too"),
	BOX_SHARED_FLAG("no-log", 0, no_log, "keep this out of the audit log ($BOX_NO_LOG)"),
	BOX_SHARED_FLAG("help", 'h', help, "show this help"),
	BOX_SHARED_FLAG("version", 0, version, "show the version"),
	G_OPTION_ENTRY_NULL,
};

const GOptionEntry box_session_options[] = {
	BOX_SHARED_VALUE("session", 's', session, "NAME", "use this session, starting it if need be ($BOX_SESSION)"),
	G_OPTION_ENTRY_NULL,
};

const GOptionEntry box_workspace_options[] = {
	BOX_WORKSPACE_OPTION,
	BOX_PROTECTION_OPTIONS,
	G_OPTION_ENTRY_NULL,
};

const GOptionEntry box_profile_options[] = {
	BOX_SHARED_VALUE("backend", 0, backend, "NAME",
			 "local (the default), native, docker, nsjail, e2b, kubernetes, or host (no isolation)"),
	BOX_SHARED_VALUE("profile", 0, profile, "NAME",
			 "default, build, offline_readonly, network_basic, network_extended or your own"),
	G_OPTION_ENTRY_NULL,
};

const GOptionEntry box_sandbox_options[] = {
	BOX_SHARED_VALUE("image", 0, image, "REF", "the container image, or for e2b the template"),
	BOX_SHARED_FLAG("writable-root", 0, writable_root, "be root in the image, so that packages can be installed"),
	BOX_SHARED_VALUE("memory", 0, memory, "MIB", "the most memory that the sandbox may use"),
	BOX_SHARED_VALUE("cpus", 0, cpus, "N", "the most CPUs, such as 0.5 or 2"),
	BOX_SHARED_VALUE("pids", 0, pids, "N", "the most processes and threads"),
	BOX_DISK_OPTION,
	BOX_SHARED_VALUE("network", 0, network, "off|public|on", "none, the internet alone, or the host's own"),
	BOX_ALLOW_HOST_OPTION,
	BOX_SHARED_VALUES("secret", 0, secrets, "NAME@HOST[:PORT]",
			  "give commands a stand-in for $NAME, and that host the value"),
	BOX_SHARED_VALUES("publish", 0, publish, "[[ADDRESS:]HOSTPORT:]PORT",
			  "open this port of the sandbox on 127.0.0.1"),
	BOX_SHARED_VALUES("mount", 0, mounts, "SOURCE[:TARGET[:ro|rw]]",
			  "share a path; by default read-only and at the same path"),
	BOX_SHARED_FLAG("no-toolchains", 0, no_toolchains, "in a project, leave out the toolchains on your PATH"),
	G_OPTION_ENTRY_NULL,
};

const GOptionEntry box_run_options[] = {
	BOX_SHARED_VALUE("timeout", 0, timeout, "SECONDS", "end the command after this long"),
	BOX_SHARED_VALUE("workdir", 0, workdir, "PATH", "start in this directory, which is made if it is missing"),
	BOX_SHARED_VALUES("env", 'e', env, "KEY[=VALUE]", "set a variable, or pass on the caller's"),
	G_OPTION_ENTRY_NULL,
};

const GOptionEntry box_binding_options[] = {
	BOX_SHARED_VALUES("only", 0, only, "A,B", "act as if there were no skills but these"),
	BOX_SHARED_FLAG("edit-skills", 0, edit_skills, "let a model change any skill that it has activated"),
	BOX_SHARED_VALUE("max-output", 0, max_output, "CHARACTERS", "show a model this much of each stream (4000)"),
	G_OPTION_ENTRY_NULL,
};

const GOptionEntry box_checkpoint_options[] = {
	BOX_SHARED_FLAG("checkpoint", 0, checkpoint, "save the workspace before each command, write and edit"),
	G_OPTION_ENTRY_NULL,
};

static bool configure_from_profile(const char *flag, const char *key, GError **error)
{
	const struct box_profile *profile = box_profile_current();
	const json_t *value = box_profile_flag(profile, flag);
	g_autofree char *source = value ? g_strconcat("the profile ", profile->name, NULL) : NULL;

	if (value && g_str_has_prefix(flag, "no-"))
		value = json_boolean(json_is_false(value));
	return !value || box_config_assign(key, value, source, NULL, error);
}

bool box_flags_configure(const struct box_flags *flags, GError **error)
{
	return (!flags->edit_skills || box_config_set("edit_skills", "true", "--edit-skills", error)) &&
	       (!flags->max_output ||
		box_config_set("limits.max_output_chars", flags->max_output, "--max-output", error)) &&
	       (!flags->profile || box_config_set("local.profile", flags->profile, "--profile", error)) &&
	       configure_from_profile("no-toolchains", "toolchains", error) &&
	       configure_from_profile("image", "local.image", error) &&
	       configure_from_profile("writable-root", "writable_root", error) &&
	       configure_from_profile("backend", "backend", error) &&
	       configure_from_profile("checkpoint", "checkpoint", error) &&
	       (!flags->checkpoint || box_config_set("checkpoint", "true", "--checkpoint", error)) &&
	       (!flags->no_toolchains || box_config_set("toolchains", "false", "--no-toolchains", error)) &&
	       (!flags->image || box_config_set("local.image", flags->image, "--image", error)) &&
	       (!flags->backend || box_config_set("backend", flags->backend, "--backend", error));
}

char **box_bound_skills(char *const *only)
{
	g_auto(GStrv) given = box_store_split_names(only);

	if (!given)
		return NULL;
	GPtrArray *names = g_ptr_array_new();

	for (char **name = given; *name; name++)
		if (!g_ptr_array_find_with_equal_func(names, *name, g_str_equal, NULL))
			g_ptr_array_add(names, g_strdup(*name));
	g_ptr_array_sort(names, box_compare_strings);
	g_ptr_array_add(names, NULL);
	return (char **)g_ptr_array_free(names, FALSE);
}

bool box_parse_int(const char *flag, const char *text, gint64 min, gint64 max, gint64 *value, GError **error)
{
	return g_ascii_string_to_signed(text, 10, min, max, value, NULL) ||
	       box_fail(error, BOX_USAGE, NULL,
			"%s must be a whole number from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT ", not \"%s\"", flag,
			min, max, text);
}

bool box_parse_real(const char *flag, const char *text, double min, double max, double *value, GError **error)
{
	double number;

	if (!box_text_to_number(text, &number) || number < min || number > max)
		return box_fail(error, BOX_USAGE, NULL, "%s must be a number from %.15g to %.15g, not \"%s\"", flag,
				min, max, text);
	*value = number;
	return true;
}

/* Dots and dashes are no use to a shell, but programs such as Java read them. */
static bool is_variable_name(const char *key)
{
	return (g_ascii_isalpha(*key) || *key == '_') &&
	       !key[strspn(key, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-")];
}

char **box_parse_variables(char *const *given, GError **error)
{
	g_auto(GStrv) env = g_new0(char *, 1);

	for (char *const *text = given; text && *text; text++) {
		const char *equals = strchrnul(*text, '=');
		g_autofree char *key = g_strndup(*text, equals - *text);

		if (!is_variable_name(key)) {
			box_fail(error, BOX_USAGE, "write KEY=VALUE or KEY, with letters, digits and _ in the key",
				 "--env: \"%s\" is not a variable's name", key);
			return NULL;
		}
		g_autofree char *prefixed = g_strconcat("BOX_ENV_", key, NULL);
		const char *value = *equals ? equals + 1 : g_getenv(prefixed) ?: g_getenv(key);

		if (value)
			env = g_environ_setenv(env, key, value, TRUE);
	}
	return g_steal_pointer(&env);
}

char **box_add_to_profile(const char *flag, char *const *values)
{
	g_auto(GStrv) first = box_json_to_strv(box_profile_flag(box_profile_current(), flag));
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();

	g_strv_builder_addv(all, (const char **)first);
	if (values)
		g_strv_builder_addv(all, (const char **)values);
	return g_strv_builder_end(all);
}

bool box_run_flags(const struct box_flags *flags, double *timeout_sec, char **workdir, char ***env, GError **error)
{
	const struct box_profile *profile = box_profile_current();
	const char *directory =
		flags->workdir ? flags->workdir : json_string_value(box_profile_flag(profile, "workdir"));
	g_auto(GStrv) given = box_add_to_profile("env", flags->env);

	*timeout_sec = json_number_value(box_profile_flag(profile, "timeout"));
	if (flags->timeout && !box_parse_real("--timeout", flags->timeout, 0, MAX_TIMEOUT_SEC, timeout_sec, error))
		return false;
	if (flags->workdir && !*flags->workdir)
		return box_fail(error, BOX_USAGE, NULL, "--workdir needs a value");
	char **variables = box_parse_variables(given, error);

	if (!variables)
		return false;
	*env = variables;
	*workdir = directory ? box_absolute_path(directory, BOX_WORKSPACE) : NULL;
	return true;
}
