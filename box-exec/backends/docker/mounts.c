#include "box-exec/backends/docker/mounts.h"

#include "box-exec/backends/docker/binds.h"
#include "box-exec/backends/docker/copy.h"
#include "box-exec/backends/docker/guards.h"
#include "box-exec/backends/docker/host-path.h"
#include "box-exec/backends/docker/init.h"
#include "box-exec/backends/provider/serve.h"
#include "box-exec/network/contract.h"
#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/spec/host-path.h"
#include "common/spec/mount.h"
#include "common/spec/secrets.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#define ARTIFACTS "/opt/langbot-artifacts"
#define RESOLVER "/etc/resolv.conf"
#define STRICTLY (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

/* The staging directories, or -1; and the directory in the workspace on which the first is mounted. */
static int skill_staging = -1, artifact_staging = -1, skills_mount_point = -1;

struct plan {
	struct owner owner;
	bool sees_scratch;
	GPtrArray *binds; /* of struct box_mount */
	json_t *tmpfs;
};

static const char *artifact_path(const struct box_mount *mount)
{
	const char *place = box_path_beneath(mount->target, ARTIFACTS);

	return place && *place && !mount->writable ? place : NULL;
}

/* The staging directory that a mount belongs in, and its place there; or -1. */
static int find_staging(const struct box_mount *mount, const char **place)
{
	if ((*place = box_spec_skill_path(provider.spec, mount->target)))
		return skill_staging;
	return (*place = artifact_path(mount)) ? artifact_staging : -1;
}

static bool shelve(const struct box_mount *mount, int staging, const char *place, GError **error)
{
	g_autofree char *parent_path = g_path_get_dirname(place), *name = g_path_get_basename(place);
	BOX_AUTO_FD int parent = box_make_directories(staging, parent_path, 0755, STRICTLY);

	if (parent < 0)
		return box_fail_errno(error, "cannot make a place for %s", mount->target);
	if (*mount->source)
		return mirror(mount->source, parent, name, error);
	return faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 || box_remove_tree(parent, name) ||
	       box_fail_errno(error, "cannot withdraw %s", mount->target);
}

bool mounts_add(const struct box_mount *mount, GError **error)
{
	const char *place;
	int staging = find_staging(mount, &place);

	if (staging >= 0)
		return shelve(mount, staging, place, error);
	return box_fail(error, BOX_BAD_MOUNT,
			"end the session with `box session stop`, and give the mount with its first command",
			"the docker backend cannot change the mount at %s while the session runs", mount->target);
}

bool mounts_refresh(GError **error)
{
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(provider.spec);
	struct stat st;

	if (skill_staging < 0 || skills->len == 0)
		return true;
	if (fstat(skills_mount_point, &st) == 0 && st.st_nlink == 0)
		return box_fail(error, BOX_SESSION_LOST, "the next command starts a new session",
				"the skills cannot be mounted again: " BOX_SKILLS_DIRECTORY
				" was removed from the workspace while the container ran");
	for (guint i = 0; i < skills->len; i++)
		if (!mounts_add(skills->pdata[i], error))
			return false;
	return true;
}

static const struct box_mount *find_enclosing(const struct plan *plan, const char *target)
{
	const struct box_mount *deepest = NULL;

	for (guint i = 0; i < plan->binds->len; i++) {
		const struct box_mount *bind = plan->binds->pdata[i];
		const char *inside = box_path_beneath(target, bind->target);

		if (inside && *inside && (!deepest || strlen(bind->target) > strlen(deepest->target)))
			deepest = bind;
	}
	return deepest;
}

/* The engine would make it as root, and its owner could then not remove it. Returns a descriptor, or -1. */
static int make_mount_point(const struct plan *plan, const char *target, bool is_directory)
{
	const struct box_mount *enclosing = find_enclosing(plan, target);
	BOX_AUTO_FD int root =
		enclosing ? box_openat2(AT_FDCWD, enclosing->source, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS) : -1;
	g_auto(BoxRights) rights = { 0 };

	if (root < 0 || !box_act_as_owner_of(&rights, root, NULL))
		return -1;
	const char *place = box_path_beneath(target, enclosing->target);
	g_autofree char *directory = is_directory ? g_strdup(place) : g_path_get_dirname(place);
	int made = box_make_directories(root, directory, 0755, STRICTLY);

	if (!is_directory) {
		box_close_fd(&made);
		made = box_openat2(root, place, O_RDONLY | O_CREAT | O_EXCL, 0644, STRICTLY);
	}
	return made;
}

/* Returns its descriptor, or -1. */
static int bind_own_directory(struct plan *plan, const char *name, const char *target, bool writable, GError **error)
{
	g_autofree char *scratch = box_resolve_existing(provider.scratch_path);
	g_autofree char *path = g_build_filename(scratch, name, NULL);
	int fd = mkdir(path, 0755) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || (geteuid() == 0 && fchown(fd, plan->owner.uid, plan->owner.gid) < 0)) {
		box_fail_errno(error, "cannot make the directory %s", path);
		box_close_fd(&fd);
	}
	g_ptr_array_add(plan->binds, box_mount_new(path, target, writable));
	return fd;
}

static bool is_mounted(const char *target)
{
	return box_spec_find_mount(provider.spec, target) ||
	       (provider.spec->workspace && g_str_equal(provider.spec->workspace_target, target));
}

static bool plan_private(struct plan *plan, const char *name, const char *target, bool writable, GError **error)
{
	if (is_mounted(target))
		return true;
	if (!plan->sees_scratch) {
		g_autofree char *unused = g_build_filename(provider.scratch_path, name, NULL);

		/* The file tools would take what the first attempt made for the sandbox's own. */
		box_remove_tree(AT_FDCWD, unused);
		json_object_set_new(plan->tmpfs, target, json_string(writable ? "exec,mode=1777" : "ro"));
		return true;
	}
	BOX_AUTO_FD int directory = bind_own_directory(plan, name, target, writable, error);

	return directory >= 0;
}

static bool plan_skill_staging(struct plan *plan, GError **error)
{
	const struct box_spec *spec = provider.spec;
	g_autofree char *target = g_build_filename(spec->workspace_target, BOX_SKILLS_DIRECTORY, NULL);
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(spec);

	if (skills->len > 0 && spec->workspace && !box_check_skills_mount_point(spec->workspace, error))
		return false;
	if (!plan->sees_scratch || (skills->len == 0 && !spec->session) || is_mounted(target))
		return true;
	skills_mount_point = make_mount_point(plan, target, true);
	if (skills_mount_point < 0)
		return skills->len == 0 || box_fail_errno(error, "cannot make %s, where skills are mounted", target);
	skill_staging = bind_own_directory(plan, "skills", target, false, error);
	return skill_staging >= 0;
}

static bool overlaps_artifacts(const char *target)
{
	return box_path_beneath(ARTIFACTS, target) || box_path_beneath(target, ARTIFACTS);
}

static bool plan_artifact_staging(struct plan *plan, GError **error)
{
	const struct box_spec *spec = provider.spec;

	if (!plan->sees_scratch || !spec->session || overlaps_artifacts(spec->workspace_target))
		return true;
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (overlaps_artifacts(mount->target) && !artifact_path(mount))
			return true;
	}
	artifact_staging = bind_own_directory(plan, "artifacts", ARTIFACTS, false, error);
	return artifact_staging >= 0;
}

/* An engine would give the container the host's, which names servers that are out of reach. */
static bool plan_resolver(struct plan *plan, GError **error)
{
	g_autofree char *scratch = box_resolve_existing(provider.scratch_path);
	g_autofree char *path = g_build_filename(scratch, PROXY_DIRECTORY, "resolv.conf", NULL);

	g_ptr_array_add(plan->binds, box_mount_new(path, RESOLVER, false));
	return g_file_set_contents_full(path, PROXY_RESOLVER_SETTINGS, -1, G_FILE_SET_CONTENTS_NONE, 0644, NULL) ||
	       box_fail(error, BOX_FAILED, NULL, "cannot write %s", path);
}

/* The keeper puts the proxy's socket there. */
static bool plan_proxy(struct plan *plan, GError **error)
{
	if (!box_spec_has_gateway(provider.spec))
		return true;
	if (!plan->sees_scratch)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "give the engine that directory at the same path",
				"--allow-host needs an engine that sees box.local.host_root");
	BOX_AUTO_FD int directory = bind_own_directory(plan, PROXY_DIRECTORY, PROXY_DIRECTORY_INSIDE, false, error);

	return directory >= 0 && (is_mounted(RESOLVER) || plan_resolver(plan, error));
}

static bool plan_init(struct plan *plan, GError **error)
{
	BOX_AUTO_FD int directory = bind_own_directory(plan, INIT_SCRATCH_NAME, INIT_DIRECTORY, false, error);

	return directory >= 0 && init_copy_to(directory, error);
}

static bool plan_all(struct plan *plan, GError **error)
{
	const struct box_spec *spec = provider.spec;

	if (spec->workspace)
		g_ptr_array_add(plan->binds,
				box_mount_new(spec->workspace, spec->workspace_target, spec->workspace_writable));
	if (!plan_private(plan, "workspace", spec->workspace_target, spec->workspace_writable, error) ||
	    !plan_private(plan, "tmp", "/tmp", true, error) ||
	    !plan_private(plan, "var-tmp", "/var/tmp", true, error) ||
	    !plan_private(plan, "home", BOX_HOME, true, error) || !plan_skill_staging(plan, error) ||
	    !plan_artifact_staging(plan, error) || !plan_proxy(plan, error))
		return false;
	if (spec->secrets && !plan_private(plan, BOX_TRUST_DIRECTORY, BOX_TRUST_DIRECTORY_INSIDE, false, error))
		return false;
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];
		bool writable = mount->writable && !box_spec_skill_path(spec, mount->target);
		const char *place;

		if (box_host_path_has_twin(spec, mount->target))
			continue;
		if (find_staging(mount, &place) < 0)
			g_ptr_array_add(plan->binds, box_mount_new(mount->source, mount->target, writable));
		else if (!mounts_add(mount, error))
			return false;
	}
	return true;
}

bool mounts_plan(json_t *host_config, struct owner owner, bool sees_scratch, bool mounts_init, GError **error)
{
	g_autoptr(GPtrArray) binds = g_ptr_array_new_with_free_func((GDestroyNotify)box_mount_free);
	struct plan plan = { owner, sees_scratch, binds, json_object() };

	box_close_fd(&skill_staging);
	box_close_fd(&artifact_staging);
	json_object_set_new(host_config, "Tmpfs", plan.tmpfs);
	if (!plan_all(&plan, error) || (mounts_init && !plan_init(&plan, error)))
		return false;
	for (guint i = 0; i < binds->len; i++) {
		const struct box_mount *bind = binds->pdata[i];
		int point = make_mount_point(&plan, bind->target, g_file_test(bind->source, G_FILE_TEST_IS_DIR));

		box_close_fd(&point);
	}
	return guards_plan(provider.spec, binds, error) && host_path_plan(provider.spec, binds, error) &&
	       binds_request(host_config, binds, error);
}
