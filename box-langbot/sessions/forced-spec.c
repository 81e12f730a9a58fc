#include "box-langbot/sessions/forced-spec.h"

#include "box-langbot/rpc/fields.h"
#include "box-langbot/sessions/session-spec.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/settings/setting.h"
#include "common/spec/mount.h"

#define ARTIFACTS "/opt/langbot-artifacts/"
#define DIGEST_PREFIX "sha256:"

enum {
	MOST_MOUNTS = 256,
	DIGEST_DIGITS = 64,
};

static bool refuse(const char *rule, GError **error)
{
	return box_fail(error, BOX_PERMISSION_DENIED, NULL, "in admission mode %s", rule);
}

/* The part of a host's path beneath another, when both are resolved, is "" (0), longer (1) or missing (-1). */
static int depth_in(const char *path, const char *parent)
{
	g_autofree char *normal = box_absolute_path(path, NULL);
	g_autofree char *resolved = box_resolve_existing(normal), *root = box_resolve_existing(parent);
	const char *rest = box_path_beneath(resolved, root);

	return rest ? *rest != '\0' : -1;
}

/* Anywhere else it would be under no quota of the tenant's. */
static bool check_source(const char *path, GFileTest kind, const char *tenant, GError **error)
{
	g_autofree char *skills = box_skills_path(tenant), *workspace = box_workspace_path(tenant);

	if (depth_in(path, skills) < 0 && depth_in(path, workspace) < 0)
		return box_fail(
			error, BOX_PERMISSION_DENIED, "give box.local.skills_root the path of LangBot's skills.root",
			"in admission mode a mount must come from %s or the workspace, and %s does not", skills, path);
	return g_file_test(path, kind) || box_fail(error, BOX_PERMISSION_DENIED, NULL, "there is no %s %s to mount",
						   kind == G_FILE_TEST_IS_DIR ? "directory" : "manifest", path);
}

static bool is_named_by_digest(const char *target, const char *digest)
{
	const char *digits = digest && g_str_has_prefix(digest, DIGEST_PREFIX) ? digest + strlen(DIGEST_PREFIX) : "";

	return strspn(digits, "0123456789abcdef") == DIGEST_DIGITS && !digits[DIGEST_DIGITS] &&
	       g_str_has_prefix(target, ARTIFACTS) && g_str_equal(target + strlen(ARTIFACTS), digits);
}

static bool check_mount(const json_t *mount, const char *tenant, GHashTable *targets, GError **error)
{
	g_autofree char *source = NULL, *given = NULL, *manifest = NULL;
	const char *digest = box_json_string(mount, "content_digest");

	if (!field_path(mount, "host_path", &source, error) || !field_path(mount, "mount_path", &given, error) ||
	    !field_path(mount, "manifest_path", &manifest, error))
		return false;
	if (!source || !given || g_strcmp0(box_json_string(mount, "mode"), "ro") != 0)
		return refuse("each extra mount needs a host_path, a mount_path and the mode ro", error);
	char *target = box_absolute_path(given, NULL);

	if (!g_hash_table_add(targets, target))
		return refuse("no two mounts may have one mount_path", error);
	if (manifest && !digest)
		return refuse("a mount with a manifest needs a content_digest", error);
	if (!g_str_has_prefix(target, BOX_WORKSPACE "/") && !(manifest && is_named_by_digest(target, digest)))
		return refuse("a mount must be beneath " BOX_WORKSPACE ", or have a manifest and be at " ARTIFACTS
			      "DIGEST",
			      error);
	return check_source(source, G_FILE_TEST_IS_DIR, tenant, error) &&
	       (!manifest || check_source(manifest, G_FILE_TEST_IS_REGULAR, tenant, error));
}

static bool check_mounts(const json_t *mounts, const char *tenant, GError **error)
{
	g_autoptr(GHashTable) targets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	if (json_array_size(mounts) > MOST_MOUNTS)
		return box_fail(error, BOX_PERMISSION_DENIED, NULL, "in admission mode there may be at most %d mounts",
				MOST_MOUNTS);
	for (size_t i = 0; i < json_array_size(mounts); i++)
		if (!check_mount(json_array_get(mounts, i), tenant, targets, error))
			return false;
	return true;
}

void forced_spec_mount_skill(json_t *data, const char *path)
{
	json_object_set_new(data, "extra_mounts",
			    json_pack("[{ss ss+ ss}]", "host_path", path, "mount_path",
				      BOX_WORKSPACE "/" BOX_SKILLS_DIRECTORY "/", box_json_string(data, "skill_name"),
				      "mode", "ro"));
	json_object_del(data, "skill_name");
}

const char *forced_spec_named_skill(const json_t *data)
{
	return json_array_size(json_object_get(data, "extra_mounts")) ? NULL : box_json_string(data, "skill_name");
}

static bool check_reach(const json_t *data, const char *workspace, GError **error)
{
	g_autofree char *source = g_strdup(workspace), *target = g_strdup(BOX_WORKSPACE),
			*given = g_strdup(BOX_WORKSPACE);
	const char *network = "off";

	if (!field_word(data, "network", (const char *[]){ "off", "on", NULL }, &network, error) ||
	    !field_path(data, "host_path", &source, error) || !field_path(data, "mount_path", &target, error) ||
	    !field_path(data, "workdir", &given, error))
		return false;
	g_autofree char *workdir = box_absolute_path(given, NULL);

	if (!g_str_equal(network, "off"))
		return refuse("the network is off", error);
	if (depth_in(source, workspace) != 0)
		return refuse("host_path must be the tenant's own workspace", error);
	if (!g_str_equal(target, BOX_WORKSPACE))
		return refuse("mount_path must be " BOX_WORKSPACE, error);
	return box_path_beneath(workdir, BOX_WORKSPACE) ||
	       refuse("workdir must be at or beneath " BOX_WORKSPACE, error);
}

bool forced_spec_apply(json_t *data, const char *tenant, GError **error)
{
	g_autofree char *workspace = box_workspace_path(tenant);
	gint64 timeout_sec = SESSION_USUAL_TIMEOUT_SEC;

	if (box_json_string(data, "skill_name"))
		return refuse("skill_name and extra_mounts do not go together", error);
	if (!check_reach(data, workspace, error) ||
	    !field_whole(data, "timeout_sec", 1, G_MAXINT, &timeout_sec, error) ||
	    !check_mounts(json_object_get(data, "extra_mounts"), tenant, error))
		return false;
	/* clang-format off */
	json_object_update_new(data, json_pack("{ss ss so ss sb sI sf sI sI sb sI}",
		"session_id", FORCED_SESSION,
		"image", BOX_DEFAULT_IMAGE,
		"host_path", box_json_text(workspace),
		"host_path_mode", "rw",
		"persistent", true,
		"timeout_sec", (json_int_t)MIN(timeout_sec, box_config_int("admission.max_timeout_sec")),
		"cpus", box_config_real("admission.cpus"),
		"memory_mb", (json_int_t)box_config_int("admission.memory_mb"),
		"pids_limit", (json_int_t)box_config_int("admission.pids_limit"),
		"read_only_rootfs", box_config_bool("admission.read_only_rootfs"),
		"workspace_quota_mb", (json_int_t)box_config_int("admission.workspace_quota_mb")));
	/* clang-format on */
	return true;
}
