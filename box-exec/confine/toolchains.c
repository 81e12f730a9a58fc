#include "box-exec/confine/toolchains.h"

#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/namespaces.h"
#include "common/base/file.h"
#include "common/toolchains/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOWER_LAYER "fetched"

static const char *const places[] = { "mounts", "links", "texts", NULL };

/* One member of the plan that applies to this sandbox, whose network and image the client may not have known. */
static json_t *member_of(const struct sandbox *sandbox, const char *name)
{
	const struct box_spec *spec = sandbox->spec;
	const json_t *plan = spec->toolchains;
	json_t *member = json_object();

	if (sandbox->image)
		return member;
	json_object_update(member, json_object_get(plan, name));
	json_object_update(member, json_object_get(json_object_get(plan, "program"), name));
	if (spec->network_mode == BOX_NETWORK_OFF)
		json_object_update(member, json_object_get(json_object_get(plan, "offline"), name));
	return member;
}

/* What the user has mounted wins, and nothing is made in it. */
static bool is_taken(const struct box_spec *spec, const char *path)
{
	return box_mount_holding(spec, path) || box_path_beneath(path, spec->workspace_target) ||
	       (spec->workspace && box_path_beneath(path, spec->workspace));
}

static bool has_mount_beneath(const struct box_spec *spec, const char *path)
{
	for (guint i = 0; i < spec->mounts->len; i++)
		if (box_path_beneath(((const struct box_mount *)spec->mounts->pdata[i])->target, path))
			return true;
	return false;
}

/* The part of the latest plan that the sandbox lacks, or NULL. */
static json_t *find_missing(const struct sandbox *sandbox)
{
	const struct namespaces *namespaces = sandbox->state;
	json_t *missing = NULL, *value;
	const char *path;

	for (const char *const *name = places; *name; name++) {
		json_auto_t *wanted = member_of(sandbox, *name);

		json_object_foreach (wanted, path, value) {
			if (json_equal(value, json_object_get(namespaces->toolchains, path)) ||
			    is_taken(sandbox->spec, path))
				continue;
			missing = missing ? missing : box_plan_new();
			json_object_set(json_object_get(missing, *name), path, value);
		}
	}
	return missing;
}

static void note_given(const struct sandbox *sandbox, const json_t *plan)
{
	const struct namespaces *namespaces = sandbox->state;

	for (const char *const *name = places; *name; name++)
		json_object_update(namespaces->toolchains, json_object_get(plan, *name));
}

/*
 * An allow-list may or may not name the registries, so a build needs both what was fetched and room for more. Only a
 * sandbox that is starting gets this: in a running one, a command could swap a layer for a symlink.
 */
static void plan_overlays(json_t *plan, const struct box_spec *spec)
{
	const json_t *fetched = json_object_get(spec->toolchains, "offline");
	json_t *overlays = json_array(), *value;
	const char *path;

	json_object_foreach (json_object_get(fetched, "mounts"), path, value) {
		g_autofree char *lower = g_build_filename(path, LOWER_LAYER, NULL);

		if (is_taken(spec, path) || has_mount_beneath(spec, path))
			continue;
		json_object_set(json_object_get(plan, "mounts"), lower, value);
		json_array_append_new(overlays, json_string(path));
	}
	json_object_foreach (json_object_get(fetched, "texts"), path, value)
		if (!is_taken(spec, path))
			json_object_set(json_object_get(plan, "texts"), path, value);
	json_object_set_new(plan, "overlays", overlays);
}

json_t *toolchains_begin(const struct sandbox *sandbox)
{
	json_t *plan = find_missing(sandbox) ?: box_plan_new();

	/* Under a wider network, private packages could be sent anywhere. */
	if (sandbox->spec->network_mode == BOX_NETWORK_LIST && !sandbox->image)
		plan_overlays(plan, sandbox->spec);
	note_given(sandbox, plan);
	return plan;
}

GPtrArray *toolchains_list_mounts(const json_t *plan)
{
	GPtrArray *mounts = g_ptr_array_new_with_free_func((GDestroyNotify)box_mount_free);
	const char *target;
	json_t *value;

	json_object_foreach (json_object_get(plan, "mounts"), target, value)
		g_ptr_array_add(mounts, box_mount_new(json_string_value(json_array_get(value, 0)), target, false));
	return mounts;
}

/* Taking the owner's place costs root a user namespace for each mount, and an installation seldom needs it. */
int toolchains_open(const struct box_mount *mount, const struct identity *identity, GError **error)
{
	struct identity reader = *identity;
	struct stat st;

	if (reader.from_root && g_str_equal(mount->source, mount->target) && stat(mount->source, &st) == 0 &&
	    (st.st_mode & S_IROTH))
		reader.from_root = false;
	return mount_tree_open_mount(mount, &reader, error);
}

/* A command may have been here first, so no symlink is followed and no file is reused. */
static bool write_entry(int root, const char *path, const char *value, bool is_link)
{
	g_autofree char *parent_path = g_path_get_dirname(path), *name = g_path_get_basename(path);
	BOX_AUTO_FD int parent = box_make_directories(root, parent_path, 0755, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);

	if (parent < 0 || (unlinkat(parent, name, 0) < 0 && errno != ENOENT))
		return false;
	if (is_link)
		return symlinkat(value, parent, name) == 0;
	BOX_AUTO_FD int file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	return file >= 0 && box_write_all(file, value, strlen(value));
}

static bool write_entries(json_t *entries, bool are_links, int root, GError **error)
{
	const char *path;
	json_t *value;

	json_object_foreach (entries, path, value) {
		if (write_entry(root, path, json_string_value(value), are_links))
			continue;
		BOX_AUTO_FD int unsealed = errno == EROFS ? mount_tree_open_unsealed(root) : -1;

		if (unsealed >= 0 && write_entry(unsealed, path, json_string_value(value), are_links))
			continue;
		/* The place is one that the sandbox already has by another way. */
		if (errno != ELOOP && errno != EISDIR)
			return box_fail_errno(error, "cannot put %s, which a toolchain needs, in the sandbox", path);
	}
	return true;
}

/*
 * The overlay covers its own layers, so no command reaches them. Where the kernel or the home's filesystem cannot have
 * one, the directory stays as it is, and the build fetches into it afresh.
 */
static bool mount_overlay(int root, const char *path, GError **error)
{
	BOX_AUTO_FD int place = box_openat2(root, path, O_PATH | O_DIRECTORY, 0, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
	BOX_AUTO_FD int before = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (place < 0 || before < 0 || mkdirat(place, "upper", 0755) < 0 || mkdirat(place, "work", 0700) < 0 ||
	    fchdir(place) < 0)
		return true;
	syscall(SYS_mount, "overlay", ".", "overlay", MS_NOSUID | MS_NODEV,
		"lowerdir=" LOWER_LAYER ",upperdir=upper,workdir=work,userxattr,volatile");
	return fchdir(before) == 0 || box_fail_errno(error, "cannot return from %s", path);
}

bool toolchains_write(const json_t *plan, int root, GError **error)
{
	json_t *path;
	size_t i;

	json_array_foreach (json_object_get(plan, "overlays"), i, path)
		if (!mount_overlay(root, json_string_value(path), error))
			return false;
	return write_entries(json_object_get(plan, "texts"), false, root, error) &&
	       write_entries(json_object_get(plan, "links"), true, root, error);
}

static void set_variables(const struct sandbox *sandbox, struct box_launch *launch)
{
	json_auto_t *variables = member_of(sandbox, "env");
	const char *name;
	json_t *value;

	json_object_foreach (variables, name, value)
		launch->env = g_environ_setenv(launch->env, name, json_string_value(value), FALSE);
}

struct addition {
	const json_t *plan;
	GPtrArray *mounts;
	int *trees;
};

static bool open_addition(const struct sandbox *sandbox, void *user, GError **error)
{
	struct addition *addition = user;

	for (guint i = 0; i < addition->mounts->len; i++) {
		addition->trees[i] = toolchains_open(addition->mounts->pdata[i], namespaces_identity(sandbox), error);
		if (addition->trees[i] < 0)
			return false;
	}
	return true;
}

static bool attach_addition(const struct sandbox *sandbox G_GNUC_UNUSED, int root, void *user, GError **error)
{
	const struct addition *addition = user;

	for (guint i = 0; i < addition->mounts->len; i++)
		if (!mount_tree_attach(addition->trees[i], root, addition->mounts->pdata[i], error))
			return false;
	return toolchains_write(addition->plan, root, error);
}

bool toolchains_refresh(const struct sandbox *sandbox, struct box_launch *launch, GError **error)
{
	static const struct visit visit = { open_addition, attach_addition };
	json_auto_t *missing = find_missing(sandbox);

	set_variables(sandbox, launch);
	if (!missing)
		return true;
	g_autoptr(GPtrArray) mounts = toolchains_list_mounts(missing);
	g_autofree int *trees = g_new(int, mounts->len);

	if (!namespaces_visit(sandbox, &visit, &(struct addition){ missing, mounts, trees }, error))
		return false;
	note_given(sandbox, missing);
	return true;
}
