#include "common/options/spec-flags.h"

#include "common/base/json.h"
#include "common/options/flag-values.h"
#include "common/settings/config.h"
#include "common/settings/hosts.h"
#include "common/settings/layout.h"
#include "common/settings/ports.h"
#include "common/settings/profile-flags.h"
#include "common/settings/profile.h"
#include "common/settings/secret-rules.h"
#include "common/settings/setting.h"
#include "common/spec/abilities.h"
#include "common/spec/git-access.h"
#include "common/spec/host-path.h"
#include "common/spec/mount.h"
#include "common/spec/protect.h"
#include "common/spec/secrets.h"

enum {
	MAX_MOUNTS = 256
};

static bool apply_limit_flags(struct box_spec *spec, const struct box_flags *flags, GError **error)
{
	const json_t *disk = box_profile_flag(box_profile_current(), "disk");

	if (disk)
		spec->disk_mb = json_integer_value(disk);
	return (!flags->memory || box_parse_int("--memory", flags->memory, BOX_MIN_MEMORY_MB, BOX_MAX_MEMORY_MB,
						&spec->memory_mb, error)) &&
	       (!flags->cpus ||
		box_parse_real("--cpus", flags->cpus, BOX_MIN_CPUS, BOX_MAX_CPUS, &spec->cpus, error)) &&
	       (!flags->disk || box_parse_int("--disk", flags->disk, 0, G_MAXINT, &spec->disk_mb, error)) &&
	       (!flags->pids || box_parse_int("--pids", flags->pids, 1, BOX_MAX_PIDS, &spec->pids, error));
}

/* A list in the config gives a network to every profile that is not locked. */
static void apply_usual_network(struct box_spec *spec, bool is_needed)
{
	if (is_needed || spec->network_mode != BOX_NETWORK_OFF)
		box_spec_imply_network(spec);
	else if (box_config_is_set("allow_hosts"))
		box_spec_set_network(spec, BOX_NETWORK_LIST, NULL);
}

static bool apply_network_flags(struct box_spec *spec, const struct box_flags *flags, GError **error)
{
	bool locked = box_profile_current()->locked;
	enum box_network asked = BOX_NETWORK_LIST;

	if (flags->network && !box_text_to_network(flags->network, &asked))
		return box_fail(error, BOX_USAGE, NULL, "--network must be public, on or off, not \"%s\"",
				flags->network);
	if (locked && flags->network && asked != BOX_NETWORK_OFF)
		box_warn("--network %s is ignored: the profile %s locks the network off", flags->network,
			 spec->profile);
	bool off = locked || asked == BOX_NETWORK_OFF;

	if (!flags->allow_hosts) {
		if (off || flags->network)
			box_spec_set_network(spec, off ? BOX_NETWORK_OFF : asked, NULL);
		else
			apply_usual_network(spec, flags->needs_network);
		return true;
	}
	g_auto(GStrv) rules = box_host_rules_normalise(flags->allow_hosts, error);

	if (!rules) {
		g_prefix_error(error, "--allow-host: ");
		return false;
	}
	if (off && !locked)
		return box_fail(error, BOX_USAGE, "leave one of them out", "--allow-host contradicts --network off");
	if (off)
		box_warn("--allow-host is ignored: the profile %s locks the network off", spec->profile);
	box_spec_set_network(spec, off ? BOX_NETWORK_OFF : asked, rules);
	return true;
}

/* Either flag replaces all that the profile says of the network. */
static bool apply_network(struct box_spec *spec, const struct box_flags *flags, GError **error)
{
	const struct box_profile *profile = box_profile_current();
	const json_t *hosts = box_profile_flag(profile, "allow-host");
	g_auto(GStrv) rules = hosts ? box_json_to_strv(hosts) : NULL;
	struct box_flags usual = { .allow_hosts = rules,
				   .needs_network = flags->needs_network,
				   .network = (char *)json_string_value(box_profile_flag(profile, "network")) };

	if (flags->network || flags->allow_hosts) {
		box_spec_mark_given(spec, "allow_hosts");
		return apply_network_flags(spec, flags, error);
	}
	return apply_network_flags(spec, &usual, error);
}

/* The config's and the profile's, and then the flag's. */
static char **list_secrets(const struct box_flags *flags, GError **error)
{
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();
	g_auto(GStrv) more = box_add_to_profile("secret", flags->secrets);

	if (!flags->for_stranger)
		g_strv_builder_addv(all, (const char **)box_config_list("secrets"));
	g_strv_builder_addv(all, (const char **)more);
	g_auto(GStrv) texts = g_strv_builder_end(all);
	char **rules = box_secret_rules_normalise(texts, error);

	if (!rules)
		g_prefix_error(error, "--secret: ");
	return rules;
}

/* Those that only the settings name give way to --network. Their values are missed when a sandbox starts. */
static bool apply_secrets(struct box_spec *spec, const struct box_flags *flags, GError **error)
{
	const struct box_profile *profile = box_profile_current();
	bool off = spec->network_mode == BOX_NETWORK_OFF &&
		   (profile->locked || flags->network || box_profile_flag(profile, "network"));
	g_auto(GStrv) rules = list_secrets(flags, error);

	if (!rules || !*rules || (off && !flags->secrets))
		return rules != NULL;
	if (off)
		return flags->network
			       ? box_fail(error, BOX_USAGE, "leave one of them out",
					  "--secret contradicts --network off")
			       : box_fail(error, BOX_USAGE, "use another profile",
					  "--secret needs a network, and the profile %s has it off", spec->profile);
	if (!flags->secrets && flags->network && spec->network_mode == BOX_NETWORK_ON) {
		box_warn("the config's secrets are left out: they need the gateway, which --network on goes without");
		return true;
	}
	if (flags->secrets)
		box_spec_mark_given(spec, "secrets");
	spec->secret_values = json_incref(flags->secret_values);
	return box_spec_set_secrets(spec, rules, error) &&
	       box_secrets_check_set(flags->secrets, flags->secret_values, error);
}

/* The flag replaces the profile's list, and that the config's. */
static bool apply_publish(struct box_spec *spec, const struct box_flags *flags, GError **error)
{
	const json_t *usual = box_profile_flag(box_profile_current(), "publish");

	if (usual && !flags->publish)
		spec->publish = box_json_to_strv(usual);
	else
		spec->publish = g_strdupv(flags->publish ?: (char **)box_config_list("publish"));
	if (box_ports_check(spec->publish, error))
		return true;
	g_prefix_error(error, "--publish: ");
	return false;
}

/* The setting gives way to a locked profile, and is not for a server or a setup, which nobody has made root. */
static bool apply_writable_root(struct box_spec *spec, const struct box_flags *flags, GError **error)
{
	if (box_profile_current()->locked)
		return !flags->writable_root ||
		       box_fail(error, BOX_USAGE, "use another profile",
				"--writable-root contradicts the profile %s, which locks the root read-only",
				spec->profile);
	spec->writable_root = flags->writable_root || (box_config_bool("writable_root") && !flags->for_stranger);
	if (flags->writable_root)
		box_spec_mark_given(spec, "writable_root");
	return true;
}

/* A flag's mount has the place of the profile's. */
static bool add_profile_mounts(struct box_spec *spec, GError **error)
{
	g_auto(GStrv) texts = box_add_to_profile("mount", NULL);

	for (char **text = texts; *text; text++) {
		struct box_mount *mount = box_mount_parse(spec, *text, error);

		if (!mount) {
			g_prefix_error(error, "the profile %s: ", spec->profile);
			return false;
		}
		if (!box_spec_find_mount(spec, mount->target))
			box_spec_set_mount(spec, mount);
		box_mount_free(mount);
	}
	return true;
}

static bool apply_mount_flags(struct box_spec *spec, const struct box_flags *flags, GError **error)
{
	if (flags->mounts && g_strv_length(flags->mounts) > MAX_MOUNTS)
		return box_fail(error, BOX_USAGE, "mount a directory that holds them",
				"--mount is given more than %d times", MAX_MOUNTS);
	for (char **text = flags->mounts; text && *text; text++) {
		struct box_mount *mount = box_mount_parse(spec, *text, error);

		if (!mount)
			return false;
		const struct box_mount *earlier = box_spec_find_mount(spec, mount->target);

		g_ptr_array_add(spec->mounts, mount);
		if (earlier && !box_mount_equal(earlier, mount))
			return box_fail(error, BOX_BAD_MOUNT, "give each its own target",
					"two different mounts have the target %s", mount->target);
		if (earlier)
			g_ptr_array_set_size(spec->mounts, (int)spec->mounts->len - 1);
	}
	if (!add_profile_mounts(spec, error))
		return false;
	box_spec_sort_mounts(spec);
	return box_host_path_add_twins(spec, spec, error);
}

static bool apply_workspace_flag(struct box_spec *spec, const struct box_flags *flags, GError **error)
{
	g_autofree char *workspace = flags->workspace
					     ? box_mount_check_workspace(flags->workspace, error)
					     : box_mount_default_workspace(spec->tenant, &spec->unusable_workspace);

	box_spec_set_workspace(spec, workspace);
	if (flags->workspace)
		return workspace != NULL;
	return spec->session || box_spec_check_startable(spec, error);
}

/* A list from the config, and then the profile's and the caller's values for the flag of that name. */
static char **add_to_setting(const char *key, char **values)
{
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();
	g_auto(GStrv) more = box_add_to_profile(key, values);

	g_strv_builder_addv(all, (const char **)box_config_list(key));
	g_strv_builder_addv(all, (const char **)more);
	return g_strv_builder_end(all);
}

/* On a command line, even LangBot's default image has been chosen. */
static void choose_image(struct box_spec *spec, const struct box_flags *flags)
{
	if (!spec->image && g_strcmp0(flags->image, BOX_DEFAULT_IMAGE) == 0 &&
	    box_backend_candidate(spec->backend, false, 0)->mounts_image)
		spec->image = g_strdup(flags->image);
}

static void mark_flags_given(struct box_spec *spec, const struct box_flags *flags)
{
	const char *const fields[][2] = {
		{ "backend", flags->backend }, { "profile", flags->profile },  { "workspace", flags->workspace },
		{ "network", flags->network }, { "memory_mb", flags->memory }, { "cpus", flags->cpus },
		{ "pids", flags->pids },       { "image", flags->image },      { "disk_mb", flags->disk },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		if (fields[i][1])
			box_spec_mark_given(spec, fields[i][0]);
	if (flags->protect)
		box_spec_mark_given(spec, "protect");
	if (flags->unprotect)
		box_spec_mark_given(spec, "unprotect");
	if (flags->no_toolchains)
		box_spec_mark_given(spec, "no_toolchains");
	if (flags->checkpoint && flags->session)
		box_spec_mark_given(spec, "checkpoint");
}

struct box_spec *box_spec_from_flags(const struct box_flags *flags, GError **error)
{
	g_autofree char *tenant = NULL;

	if ((flags->session && !box_check_session_name(flags->session, error)) ||
	    !box_choose_tenant(flags->tenant, &tenant, error))
		return NULL;
	g_autoptr(BoxSpec) spec = box_spec_new(tenant);

	if (!g_utf8_validate(spec->private_path, -1, NULL)) {
		box_fail(error, BOX_BAD_CONFIG, "set that key to another directory",
			 "box.local.host_root is not UTF-8: %s", box_config_string("local.host_root"));
		return NULL;
	}
	spec->session = g_strdup(flags->session);
	spec->recorded = true;
	spec->bound = box_bound_skills(flags->only);
	spec->protect = add_to_setting("protect", flags->protect);
	spec->unprotect = add_to_setting("unprotect", flags->unprotect);
	choose_image(spec, flags);
	mark_flags_given(spec, flags);
	/* The workspace is late, because it may be created. Mounts are checked against it. */
	if (!apply_limit_flags(spec, flags, error) || !apply_network(spec, flags, error) ||
	    !apply_secrets(spec, flags, error) || !apply_publish(spec, flags, error) ||
	    !apply_writable_root(spec, flags, error) || !apply_workspace_flag(spec, flags, error) ||
	    !apply_mount_flags(spec, flags, error) || !box_protect_check_named(spec, flags->protect, error) ||
	    !box_protect_admit(spec, error))
		return NULL;
	box_git_describe(spec);
	return g_steal_pointer(&spec);
}
