#include "box-langbot/sessions/session-spec.h"

#include "box-langbot/rpc/fields.h"
#include "box-langbot/sessions/settings.h"
#include "common/base/file.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/settings/profile.h"
#include "common/settings/setting.h"
#include "common/spec/mount.h"
#include "common/spec/protect.h"
#include "common/spec/secrets.h"

#include <errno.h>
#include <unistd.h>

enum {
	MOST_MOUNTS = 1024, /* a store holds up to 1000 skills, and LangBot may mount them all */
};

static const char *const modes[] = { "none", "ro", "rw", NULL };

/* By name, wherever it is: LangBot may keep its skills in a place that it never tells the runtime of. */
static bool is_in_other_tenant(const char *path, const char *tenant)
{
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);

	for (char **part = parts; part[0] && part[1]; part++)
		if (g_str_equal(part[0], "tenants") && g_str_has_prefix(part[1], "ws-") &&
		    g_strcmp0(part[1], tenant) != 0)
			return true;
	return false;
}

/* A client older than tenants has the whole default workspace for its own. */
static bool holds_tenants(const char *path, const char *root_key, const char *tenant)
{
	g_autofree char *root = box_resolve_existing(box_config_string(root_key));
	g_autofree char *tenants = g_build_filename(root, "tenants", NULL);

	return tenant ? box_path_beneath(tenants, path) != NULL : g_str_equal(tenants, path);
}

static bool check_tenant(const char *resolved, const char *tenant, GError **error)
{
	if (!is_in_other_tenant(resolved, tenant) && !holds_tenants(resolved, "local.default_workspace", tenant) &&
	    !holds_tenants(resolved, "local.skills_root", tenant))
		return true;
	g_autofree char *own = box_workspace_path(tenant);
	g_autofree char *hint = g_strdup_printf("this tenant's workspace is %s", own);

	return box_fail(error, BOX_BAD_MOUNT, hint, "cannot mount %s: it would reach another tenant's files", resolved);
}

/* All of a tenant's commands can write its workspace, whatever this session mounts. */
static bool check_path(const char *path, const char *resolved, const char *tenant, GError **error)
{
	g_autofree char *own = box_workspace_path(tenant);
	g_autofree char *workspace = box_resolve_existing(own);

	return check_tenant(resolved, tenant, error) && box_mount_check_route(path, resolved, workspace, error);
}

/* A tenant's directory in a place where box expects none is the sign of a relative path that was read differently. */
static bool explain_refusal(const char *path, GError **error)
{
	bool looks_like_data = strstr(path, "/tenants/ws-") || strstr(path, "/data/box/");

	if (looks_like_data && !box_path_beneath(path, box_config_string("local.host_root")))
		box_refine(error, BOX_BAD_MOUNT, SETTINGS_MISMATCH_HINT);
	return false;
}

bool session_spec_make_workspace(struct session_spec *wanted, GError **error)
{
	struct box_spec *spec = wanted->spec;

	if (!wanted->host_path)
		return box_protect_admit(spec, error);
	g_autofree char *resolved = box_resolve_existing(wanted->host_path);

	/* Once before anything is created, and once on what will be mounted. */
	if (!check_path(wanted->host_path, resolved, spec->tenant, error))
		return false;
	spec->workspace = box_mount_make_workspace(wanted->host_path, spec->tenant, error);
	return spec->workspace ? check_path(wanted->host_path, spec->workspace, spec->tenant, error) &&
					 box_protect_admit(spec, error)
			       : explain_refusal(wanted->host_path, error);
}

static bool read_mount(struct box_spec *spec, const json_t *entry, GError **error)
{
	g_autofree char *source = NULL, *target = NULL;
	const char *mode = "rw";

	if (!field_path(entry, "host_path", &source, error) || !field_path(entry, "mount_path", &target, error) ||
	    !field_word(entry, "mode", modes, &mode, error))
		return false;
	if (!source || !target)
		return box_fail(error, BOX_BAD_ARGUMENT, NULL,
				"each of extra_mounts needs a host_path and a mount_path");
	/* LangBot lists skills from a cache, and one that has just been removed must not fail every command. */
	if (g_str_equal(mode, "none") ||
	    (box_spec_skill_path(spec, target) && access(source, F_OK) < 0 && errno == ENOENT))
		return true;
	struct box_mount *mount = box_mount_check(spec, source, target, g_str_equal(mode, "rw"), error);

	if (!mount)
		return explain_refusal(source, error);
	bool allowed = check_path(source, mount->source, spec->tenant, error);

	/* Of two skills with one name LangBot lists the newer first. */
	if (allowed && !box_spec_find_mount(spec, mount->target))
		g_ptr_array_add(spec->mounts, g_steal_pointer(&mount));
	box_mount_free(mount);
	return allowed;
}

static bool read_mounts(struct box_spec *spec, const json_t *data, GError **error)
{
	const json_t *list = json_object_get(data, "extra_mounts");

	if (list && !json_is_null(list) && (!json_is_array(list) || json_array_size(list) > MOST_MOUNTS))
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "extra_mounts must be a list of at most %d mounts",
				MOST_MOUNTS);
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!read_mount(spec, json_array_get(list, i), error))
			return false;
	return true;
}

static bool read_workspace(struct session_spec *wanted, const json_t *data, GError **error)
{
	g_autofree char *source = NULL, *target = g_strdup(BOX_WORKSPACE);
	struct box_spec *spec = wanted->spec;
	const char *mode = "rw";

	if (!field_path(data, "host_path", &source, error) || !field_path(data, "mount_path", &target, error) ||
	    !field_word(data, "host_path_mode", modes, &mode, error))
		return false;
	json_object_update_new(wanted->fixed_fields, json_pack("{ss? ss ss}", "host_path", source, "host_path_mode",
							       mode, "mount_path", target));
	if (source && !g_str_equal(mode, "none"))
		wanted->host_path = box_absolute_path(source, NULL);
	spec->workspace_writable = !g_str_equal(mode, "ro");
	g_clear_pointer(&spec->workspace_target, g_free);
	spec->workspace_target = box_mount_check_target(spec, target, error);
	return spec->workspace_target != NULL;
}

static bool read_limits(struct session_spec *wanted, const json_t *data, GError **error)
{
	g_autofree char *image = g_strdup(BOX_DEFAULT_IMAGE);
	const struct box_profile *stock = box_profile_find("default");
	struct box_spec *spec = wanted->spec;
	const char *network = "off";
	gint64 quota = 0;

	spec->cpus = stock->cpus;
	spec->memory_mb = stock->memory_mb;
	spec->pids = stock->pids;
	spec->read_only_root = stock->read_only_root;
	if (!field_text(data, "image", &image, error) ||
	    !field_word(data, "network", (const char *[]){ "off", "on", NULL }, &network, error) ||
	    !field_switch(data, "persistent", &spec->persistent, error) ||
	    !field_switch(data, "read_only_rootfs", &spec->read_only_root, error) ||
	    !field_real(data, "cpus", BOX_MIN_CPUS, BOX_MAX_CPUS, &spec->cpus, error) ||
	    !field_whole(data, "memory_mb", BOX_MIN_MEMORY_MB, BOX_MAX_MEMORY_MB, &spec->memory_mb, error) ||
	    !field_whole(data, "pids_limit", 1, BOX_MAX_PIDS, &spec->pids, error) ||
	    !field_whole(data, "workspace_quota_mb", 0, G_MAXINT, &quota, error))
		return false;
	/* The operator's cap can only be tightened. */
	if (quota && (!spec->disk_mb || quota < spec->disk_mb))
		spec->disk_mb = quota;
	if (g_str_equal(network, "on"))
		box_spec_imply_network(spec);
	else
		box_spec_set_network(spec, BOX_NETWORK_OFF, NULL);
	box_spec_set_image(spec, image);
	wanted->fixed_fields = json_pack("{ss ss sb sb sf sI sI sI}", "image", image, "network", network, "persistent",
					 spec->persistent, "read_only_rootfs", spec->read_only_root, "cpus", spec->cpus,
					 "memory_mb", (json_int_t)spec->memory_mb, "pids_limit", (json_int_t)spec->pids,
					 "workspace_quota_mb", (json_int_t)quota);
	return true;
}

static bool read_command(struct session_spec *wanted, const json_t *data, GError **error)
{
	struct box_launch *launch = &wanted->launch;
	const char *target = wanted->spec->workspace_target;

	wanted->timeout_sec = SESSION_USUAL_TIMEOUT_SEC;
	launch->workdir = g_strdup(target);
	if (!field_text(data, "cmd", &launch->script, error) || !field_path(data, "workdir", &launch->workdir, error) ||
	    !field_whole(data, "timeout_sec", 1, G_MAXINT, &wanted->timeout_sec, error))
		return false;
	if (wanted->host_path && !g_str_has_prefix(launch->workdir, target))
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "workdir must be at or beneath %s, not %s", target,
				launch->workdir);
	launch->env = field_environment(data, error);
	return launch->env != NULL;
}

/* The profile is the operator's: a client's is not taken in. */
static void apply_locks(struct box_spec *spec)
{
	const struct box_profile *profile = box_profile_current();

	if (!profile->locked)
		return;
	if (profile->network_mode == BOX_NETWORK_OFF)
		box_spec_set_network(spec, BOX_NETWORK_OFF, NULL);
	spec->workspace_writable = spec->workspace_writable && profile->workspace_writable;
	spec->read_only_root = spec->read_only_root || profile->read_only_root;
}

bool session_spec_read(struct session_spec *wanted, const struct call *call, GError **error)
{
	struct box_spec *spec = wanted->spec = box_spec_new(call->tenant);
	const json_t *data = call->data;

	if (!field_name(data, "session_id", &spec->session, error))
		return false;
	if (!box_check_session_name(spec->session, error))
		return box_refine(error, BOX_BAD_ARGUMENT, NULL);
	if (!read_limits(wanted, data, error) || !read_workspace(wanted, data, error))
		return false;
	apply_locks(spec);
	/* Only the operator names secrets: a client's list would choose where box's variables are sent. */
	if (spec->network_mode != BOX_NETWORK_OFF && !box_spec_set_secrets(spec, box_config_list("secrets"), error))
		return box_refine(error, BOX_BAD_CONFIG, "remove box.secrets, or start box with --network public");
	return read_command(wanted, data, error) && read_mounts(spec, data, error);
}

json_t *session_spec_mount_fields(const struct session_spec *wanted)
{
	json_t *mounts = json_array();

	for (guint i = 0; i < wanted->spec->mounts->len; i++)
		json_array_append_new(mounts, box_mount_to_json(wanted->spec->mounts->pdata[i]));
	return json_pack("{s{so sb}}", "spec", "mounts", mounts, "no_other_skills", true);
}

void session_spec_clear(struct session_spec *wanted)
{
	box_spec_free(wanted->spec);
	g_free(wanted->host_path);
	json_decref(wanted->fixed_fields);
	box_launch_clear(&wanted->launch);
}
