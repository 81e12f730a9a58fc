/* A new spec, as the config and its profile have it. */
#include "common/spec/spec.h"

#include "common/base/json.h"
#include "common/base/program.h"
#include "common/base/spawn.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/settings/profile.h"
#include "common/settings/setting.h"
#include "common/spec/abilities.h"

static void protect_config(struct box_spec *spec)
{
	g_auto(GStrv) directories = box_config_directories(), files = box_config_files();
	const char *template = box_config_string("kubernetes.pod_template");

	for (char **directory = directories; *directory; directory++)
		box_protect(spec, *directory, BOX_PROTECT_DIRECTORY, "box's config");
	for (char **file = files; *file; file++)
		box_protect(spec, *file, BOX_PROTECT_FILE, "box's config");
	if (*template)
		box_protect(spec, template, BOX_PROTECT_FILE, "box's pod template");
}

/* CI jobs often put a kubeconfig itself where its path belongs, plain or in base64. That must reach no message. */
static bool names_files(const char *list, char *const *names)
{
	for (; *names; names++)
		if (strlen(*names) > NAME_MAX && !g_file_test(*names, G_FILE_TEST_EXISTS))
			return false;
	return !strpbrk(list, "\n\"");
}

/*
 * One holds the keys to the sandbox's own cluster, and names programs that box runs outside any sandbox. On other
 * backends it is a file like any other, which its owner may share.
 * The paths are made absolute here, because a keeper leaves the working directory.
 */
static void protect_kubeconfigs(struct box_spec *spec)
{
	const char *list = box_getenv("KUBECONFIG") ?: "";
	g_autofree char *usual = g_build_filename(g_get_home_dir(), ".kube", "config", NULL);
	g_auto(GStrv) names = g_strsplit(list, ":", -1);

	box_protect(spec, usual, BOX_PROTECT_SECRET, "a kubeconfig");
	if (!names_files(list, names))
		return;
	json_t *paths = *list ? json_array() : json_pack("[o]", box_json_text(usual));

	for (char **name = names; *name; name++) {
		g_autofree char *path = **name ? g_canonicalize_filename(*name, NULL) : NULL;

		if (!path)
			continue;
		box_protect(spec, path, BOX_PROTECT_SECRET, "a kubeconfig");
		json_array_append_new(paths, box_json_text(path));
	}
	json_object_set_new(spec->settings, BOX_KUBECONFIGS, paths);
}

static void protect_own(struct box_spec *spec)
{
	g_autofree char *runtime = box_runtime_path();

	protect_config(spec);
	if (box_backend_candidate(spec->backend, false, 0)->cluster)
		protect_kubeconfigs(spec);
	box_protect(spec, box_config_string("local.skills_root"), BOX_PROTECT_STORE, "box's skill store");
	box_protect(spec, box_config_string("local.default_workspace"), BOX_PROTECT_ROUTE, "box's default workspace");
	/* A hosted server has its home there. */
	box_protect(spec, spec->private_path, BOX_PROTECT_STORE, "box's private data");
	box_protect(spec, runtime, BOX_PROTECT_DIRECTORY, "box's runtime directory");
	for (int i = 0; i < BOX_PROGRAM_DIRECTORIES; i++) {
		g_autofree char *directory = box_program_directory(i);

		if (directory && g_file_test(directory, G_FILE_TEST_IS_DIR))
			box_protect(spec, directory, BOX_PROTECT_DIRECTORY, "box's programs");
	}
}

/* Those in a section that has a backend's name, and those that were set for checkpoints. */
static void add_helper_settings(json_t *settings)
{
	for (const struct box_setting *setting = box_settings; setting < box_settings + box_setting_count; setting++) {
		const char *key = setting->key;
		g_autofree char *section = g_strndup(key, strcspn(key, "."));

		if (!box_backend_find(section) &&
		    !(g_str_has_prefix(key, BOX_CHECKPOINT_SETTINGS) && box_config_is_set(key)))
			continue;
		if (setting->type == BOX_SETTING_BOOL)
			json_object_set_new(settings, key, json_boolean(box_config_bool(key)));
		else if (setting->type == BOX_SETTING_INT)
			json_object_set_new(settings, key, json_integer(box_config_int(key)));
		else
			json_object_set_new(settings, key, box_json_text(box_config_string(key)));
	}
}

struct box_spec *box_spec_new(const char *tenant)
{
	const struct box_profile *profile = box_profile_current();
	struct box_spec *spec = box_spec_from_json(NULL);

	spec->tenant = g_strdup(tenant);
	spec->backend = g_strdup(box_config_string("backend"));
	spec->profile = g_strdup(profile->name);
	spec->workspace_target = g_strdup(BOX_WORKSPACE);
	spec->private_path = box_private_path();
	spec->workspace_writable = profile->workspace_writable;
	if (profile->network_mode != BOX_NETWORK_OFF)
		box_spec_imply_network(spec);
	spec->read_only_root = profile->read_only_root;
	spec->cpus = profile->cpus;
	spec->memory_mb = profile->memory_mb;
	spec->pids = profile->pids;
	spec->disk_mb = box_config_int("local.workspace_quota_mb");
	spec->disk_reserve_mb = box_config_int("limits.disk_reserve_mb");
	spec->disk_entries = box_config_int("limits.max_workspace_entries");
	spec->ttl_sec = box_config_int("session_ttl_sec");
	spec->no_toolchains = !box_config_bool("toolchains");
	spec->log = box_config_bool("log.enabled");
	spec->checkpoint = box_config_bool("checkpoint");
	add_helper_settings(spec->settings);
	json_object_set_new(spec->settings, "images.mirrors", box_json_from_strv(box_config_list("images.mirrors")));
	json_object_set_new(spec->settings, "local.skills_root", box_json_text(box_config_string("local.skills_root")));
	protect_own(spec);
	box_spec_set_image(spec, box_config_string("local.image"));
	if (profile->locked) {
		box_spec_mark_given(spec, "network");
		box_spec_mark_given(spec, "allow_hosts");
		box_spec_mark_given(spec, "workspace_writable");
		box_spec_mark_given(spec, "read_only_root");
	}
	return spec;
}
