#include "common/spec/protect.h"

#include "common/base/file.h"
#include "common/base/path-route.h"
#include "common/settings/history.h"
#include "common/settings/layout.h"
#include "common/spec/abilities.h"
#include "common/spec/autorun.h"
#include "common/spec/mount.h"
#include "common/spec/system-paths.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

typedef struct plan {
	const struct box_spec *spec;
	bool make;
	GPtrArray *roots;  /* the writable mounts and the workspace */
	GPtrArray *guards; /* both are of struct box_mount */
} Plan;

static void clear_plan(struct plan *plan)
{
	g_clear_pointer(&plan->roots, g_ptr_array_unref);
	g_clear_pointer(&plan->guards, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, clear_plan)

static GPtrArray *new_mounts(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)box_mount_free);
}

static GPtrArray *list_writable(const struct box_spec *spec)
{
	GPtrArray *roots = new_mounts();

	if (spec->workspace && spec->workspace_writable)
		g_ptr_array_add(roots, box_mount_new(spec->workspace, spec->workspace_target, true));
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (mount->writable && !box_spec_skill_path(spec, mount->target))
			g_ptr_array_add(roots, box_mount_new(mount->source, mount->target, true));
	}
	return roots;
}

/* Whether, at `target`, the sandbox sees another mount in place of the root's own file. */
static bool is_covered(const struct plan *plan, const struct box_mount *root, const char *target)
{
	const struct box_spec *spec = plan->spec;

	for (guint i = 0; i <= spec->mounts->len; i++) {
		const struct box_mount *mount = i < spec->mounts->len ? spec->mounts->pdata[i] : NULL;
		const char *other = mount ? mount->target : spec->workspace_target;

		if (strlen(other) > strlen(root->target) && box_path_beneath(target, other))
			return true;
	}
	return false;
}

/* Where a root shows a host path that is strictly beneath it, or NULL. */
static char *find_target(const struct plan *plan, const struct box_mount *root, const char *path)
{
	const char *rest = box_path_beneath(path, root->source);
	g_autofree char *target = rest && *rest ? g_build_filename(root->target, rest, NULL) : NULL;

	return target && !is_covered(plan, root, target) ? g_steal_pointer(&target) : NULL;
}

static bool is_read_only(const struct plan *plan, const char *path)
{
	for (guint i = 0; i < plan->guards->len; i++) {
		const struct box_mount *guard = plan->guards->pdata[i];

		if (!guard->writable && box_path_beneath(path, guard->source))
			return true;
	}
	return false;
}

/* The source of a root in which a command could replace what is at `path`, or NULL. */
static const char *find_exposure(const struct plan *plan, const char *path)
{
	for (guint i = 0; i < plan->roots->len; i++) {
		g_autofree char *target = find_target(plan, plan->roots->pdata[i], path);

		if (target && !is_read_only(plan, path))
			return ((const struct box_mount *)plan->roots->pdata[i])->source;
	}
	return NULL;
}

static void add_guard(struct plan *plan, const char *path, const char *target, bool writable)
{
	for (guint i = 0; i < plan->guards->len; i++) {
		struct box_mount *guard = plan->guards->pdata[i];

		if (g_str_equal(guard->target, target)) {
			guard->writable &= writable;
			return;
		}
	}
	g_ptr_array_add(plan->guards, box_mount_new(path, target, writable));
}

static void guard_everywhere(struct plan *plan, const char *path, bool writable)
{
	if (is_read_only(plan, path))
		return;
	for (guint i = 0; i < plan->roots->len; i++) {
		g_autofree char *target = find_target(plan, plan->roots->pdata[i], path);

		if (target)
			add_guard(plan, path, target, writable);
	}
}

struct entry {
	const char *path, *what;
	enum box_protection how;
};

static bool refuse(const struct entry *entry, const char *root, const char *cause, const char *remedy, GError **error)
{
	g_autofree char *hint = g_strconcat(remedy, ", or share that directory read-only", NULL);

	return box_fail(error, BOX_BAD_MOUNT, hint, "cannot make %s writable: a command could change %s, %s, %s", root,
			entry->what, entry->path, cause);
}

/* Most paths have no symlink in them and lie apart from every root, which one system call shows. */
static bool is_surely_apart(const struct plan *plan, const char *path)
{
	for (guint i = 0; i < plan->roots->len; i++) {
		const struct box_mount *root = plan->roots->pdata[i];

		if (box_path_beneath(path, root->source) || box_path_beneath(root->source, path))
			return false;
	}
	BOX_AUTO_FD int fd = box_openat2(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);

	return fd >= 0 || errno != ELOOP;
}

/* At the top of a store, and of each tenant's in it, the hidden directories say what its parts are. */
static bool is_part_of_store(const char *rest)
{
	const char *tenant = box_path_beneath(rest, "tenants");

	if (tenant)
		rest = strchr(tenant, '/') ? strchr(tenant, '/') + 1 : "";
	return *rest && *rest != '.';
}

static bool check_roots_outside(const struct plan *plan, const struct entry *entry, const char *resolved,
				GError **error)
{
	for (guint i = 0; entry->how != BOX_PROTECT_ROUTE && i < plan->roots->len; i++) {
		const struct box_mount *root = plan->roots->pdata[i];
		const char *rest = box_path_beneath(root->source, resolved);

		if (rest && (entry->how != BOX_PROTECT_STORE || !is_part_of_store(rest)))
			return refuse(entry, root->source, "since it would be working there", "give another directory",
				      error);
	}
	return true;
}

static bool supply_missing(const struct plan *plan, const struct entry *entry, const struct box_route *route,
			   GError **error)
{
	const char *root = route->failure ? find_exposure(plan, route->resolved) : NULL;

	if (!root)
		return true;
	if (route->failure != ENOENT || entry->how == BOX_PROTECT_FILE)
		return refuse(entry, root, "which is missing or cannot be examined", "create it first", error);
	BOX_AUTO_FD int made = plan->make ? box_make_like_parent(route->resolved) : -1;

	return !plan->make || made >= 0 || refuse(entry, root, "which box cannot create", "create it first", error);
}

static bool plan_entry(struct plan *plan, const struct entry *entry, GError **error)
{
	if (is_surely_apart(plan, entry->path))
		return true;
	g_auto(BoxRoute) route = box_route_trace(entry->path);

	for (guint i = 0; i < route.links->len; i++) {
		const char *root = find_exposure(plan, route.links->pdata[i]);

		if (root)
			return refuse(entry, root, "which is reached through a symlink there",
				      "give box the path that the link leads to", error);
	}
	if (!check_roots_outside(plan, entry, route.resolved, error) || !supply_missing(plan, entry, &route, error))
		return false;
	for (guint i = 0; i < route.steps->len; i++)
		guard_everywhere(plan, route.steps->pdata[i], true);
	guard_everywhere(plan, route.resolved, entry->how == BOX_PROTECT_ROUTE);
	return true;
}

/* Otherwise a command could move a mount aside with its parent, and put files of its own at that path. */
static void hold_parents(struct plan *plan, const struct box_mount *root, const char *target)
{
	const char *rest = box_path_beneath(target, root->target);

	for (const char *slash = rest; slash && (slash = strchr(slash, '/')); slash++) {
		g_autofree char *part = g_strndup(rest, slash - rest);
		g_autofree char *path = g_build_filename(root->source, part, NULL);
		g_autofree char *place = find_target(plan, root, path);
		BOX_AUTO_FD int fd = box_openat2(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);

		if (place && fd >= 0 && !is_read_only(plan, path))
			add_guard(plan, path, place, true);
	}
}

static int compare_deepest_first(const void *a, const void *b)
{
	return strcmp((*(struct box_mount *const *)b)->target, (*(struct box_mount *const *)a)->target);
}

/* All of this machine that a sandbox shows; nothing, for one that makes no claim to hide the rest. */
static GPtrArray *list_shown(const struct box_spec *spec)
{
	const struct box_abilities *backend = box_backend_candidate(spec->backend, false, 0);
	GPtrArray *roots = new_mounts();

	if (!backend || !backend->isolates)
		return roots;
	bool shows_system = !box_backend_runs_image(spec->backend, spec->image);

	if (spec->workspace)
		g_ptr_array_add(roots,
				box_mount_new(spec->workspace, spec->workspace_target, spec->workspace_writable));
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		g_ptr_array_add(roots, box_mount_new(mount->source, mount->target, mount->writable));
	}
	for (const char *const *path = box_system_paths; shows_system && *path; path++)
		g_ptr_array_add(roots, box_mount_new(*path, *path, false));
	return roots;
}

static bool reaches(const struct box_mount *root, const struct box_route *route)
{
	for (guint i = 0; root->writable && i < route->links->len; i++)
		if (box_path_beneath(route->links->pdata[i], root->source))
			return true;
	return box_path_beneath(route->resolved, root->source) && (root->writable || route->failure != ENOENT);
}

static bool check_secret(const struct box_spec *spec, const struct entry *entry, GError **error)
{
	g_auto(Plan) shown = { spec, false, list_shown(spec), NULL };

	if (is_surely_apart(&shown, entry->path))
		return true;
	g_auto(BoxRoute) route = box_route_trace(entry->path);

	for (guint i = 0; i < shown.roots->len; i++) {
		const struct box_mount *root = shown.roots->pdata[i];

		if (reaches(root, &route))
			return box_fail(
				error, BOX_BAD_MOUNT,
				"keep it elsewhere; to give commands a cluster, share a kubeconfig that is neither "
				"in box's KUBECONFIG nor ~/.kube/config",
				"cannot share %s: a command could reach %s, %s", root->source, entry->what,
				entry->path);
	}
	return true;
}

static bool plan_own(struct plan *plan, GError **error)
{
	const struct box_spec *spec = plan->spec;
	const char *key;
	json_t *value;

	json_object_foreach (spec->protected, key, value) {
		g_autofree char *path = g_uri_unescape_string(key, NULL);
		struct entry entry = { path, json_string_value(json_array_get(value, 1)),
				       (enum box_protection)json_integer_value(json_array_get(value, 0)) };

		if (!path || path[0] != '/' || !entry.what)
			continue;
		if (entry.how == BOX_PROTECT_SECRET ? !check_secret(spec, &entry, error)
						    : plan->roots->len && !plan_entry(plan, &entry, error))
			return false;
	}
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		for (guint j = 0; !mount->writable && !box_spec_skill_path(spec, mount->target) && j < plan->roots->len;
		     j++)
			hold_parents(plan, plan->roots->pdata[j], mount->target);
	}
	return true;
}

static bool plan_asked(struct plan *plan, GError **error)
{
	for (char **name = plan->spec->protect; plan->spec->workspace && name && *name; name++) {
		g_autofree char *path = box_autorun_host_path(plan->spec, *name);
		struct entry entry = { path, "what --protect names", BOX_PROTECT_FILE };

		if (g_file_test(path, G_FILE_TEST_EXISTS) && !box_autorun_is_unprotected(plan->spec, path) &&
		    !plan_entry(plan, &entry, error))
			return false;
	}
	return true;
}

/* What is missing, and the symlinks on the way, are for the keeper to watch (box-exec/keeper/undo.h). */
static bool plan_autorun(const struct box_autorun *item, void *plan)
{
	const struct box_route *route = &item->route;

	if (!box_autorun_is_mountable(item) || (route->failure && route->links->len == 0))
		return true;
	for (guint i = 0; i < route->steps->len; i++)
		if (!route->failure || g_file_test(route->steps->pdata[i], G_FILE_TEST_IS_DIR))
			guard_everywhere(plan, route->steps->pdata[i], true);
	if (!route->failure)
		guard_everywhere(plan, route->resolved, false);
	return true;
}

static GPtrArray *make_plan(const struct box_spec *spec, unsigned int parts, bool make, GError **error)
{
	g_auto(Plan) plan = { spec, make, list_writable(spec), new_mounts() };

	if (plan.roots->len == 0)
		parts &= BOX_GUARDS_OWN; /* for the secrets, which a read-only mount would show too */
	if (((parts & BOX_GUARDS_OWN) && !plan_own(&plan, error)) ||
	    ((parts & BOX_GUARDS_ASKED) && !plan_asked(&plan, error)))
		return NULL;
	if (parts & BOX_GUARDS_PROJECT)
		box_autorun_survey(spec, plan_autorun, &plan);
	g_ptr_array_sort(plan.guards, compare_deepest_first);
	return g_steal_pointer(&plan.guards);
}

GPtrArray *box_protect_plan(const struct box_spec *spec, bool make, GError **error)
{
	return make_plan(spec, BOX_GUARDS_ALL, make, error);
}

GPtrArray *box_protect_plan_part(const struct box_spec *spec, unsigned int parts, GError **error)
{
	return make_plan(spec, parts, false, error);
}

bool box_protect_is_exposed(const struct box_spec *spec, const char *path)
{
	g_auto(Plan) plan = { spec, false, list_writable(spec), new_mounts() };

	/* A part that cannot be planned stops the next command, and must not hide what this one has done. */
	plan_own(&plan, NULL);
	plan_asked(&plan, NULL);
	return find_exposure(&plan, path) != NULL;
}

bool box_protect_check_named(const struct box_spec *spec, char *const *names, GError **error)
{
	for (char *const *name = names; spec->workspace && name && *name; name++) {
		g_autofree char *path = box_autorun_host_path(spec, *name);

		if (!g_file_test(path, G_FILE_TEST_EXISTS))
			return box_fail(error, BOX_BAD_MOUNT,
					"create it first; a relative path starts at the workspace",
					"cannot protect %s: it does not exist", path);
	}
	return true;
}

static bool check_unprotected(const struct box_spec *spec, GError **error)
{
	bool wanted = spec->workspace && spec->unprotect && *spec->unprotect;
	g_autoptr(GPtrArray) guards = wanted ? box_protect_plan(spec, false, NULL) : NULL;

	for (char **name = spec->unprotect; guards && *name; name++) {
		g_autofree char *path = box_autorun_host_path(spec, *name);

		for (guint i = 0; i < guards->len; i++) {
			const struct box_mount *guard = guards->pdata[i];

			if (!guard->writable && box_path_beneath(path, guard->source))
				return box_fail(error, BOX_USAGE, "name all of that, unless it is box's own",
						"cannot unprotect %s: %s is protected as a whole", *name,
						guard->source);
		}
	}
	return true;
}

bool box_protect_admit(const struct box_spec *spec, GError **error)
{
	g_autoptr(GPtrArray) guards = box_protect_plan_part(spec, BOX_GUARDS_OWN | BOX_GUARDS_ASKED, error);
	g_autoptr(GPtrArray) roots = list_writable(spec);
	g_autoptr(GError) failure = NULL;

	if (!guards || !check_unprotected(spec, error))
		return false;
	bool noted = !spec->tenant || box_history_note_tenant(spec->tenant, &failure);

	for (guint i = 0; noted && i < roots->len; i++)
		noted = box_note_writable(((const struct box_mount *)roots->pdata[i])->source, &failure);
	/* On a full disk, a command is what makes room. */
	if (!noted)
		box_warn("%s", failure->message);
	return true;
}

bool box_protect_check_unreachable(const struct box_spec *spec, GError **error)
{
	g_autoptr(GPtrArray) guards = box_protect_plan_part(spec, BOX_GUARDS_OWN, error);

	for (guint i = 0; guards && i < guards->len; i++) {
		const struct box_mount *guard = guards->pdata[i];

		if (!guard->writable)
			return box_fail(error, BOX_BAD_MOUNT, "move it out of the workspace, or choose another backend",
					"the %s backend cannot keep commands from changing %s", spec->backend,
					guard->source);
	}
	return guards != NULL;
}

/* The host's path for one in the sandbox. */
static char *find_source(const struct box_spec *spec, const char *seen)
{
	g_auto(Plan) plan = { spec, false, list_writable(spec), NULL };

	for (guint i = 0; i < plan.roots->len; i++) {
		const struct box_mount *root = plan.roots->pdata[i];
		const char *rest = box_path_beneath(seen, root->target);

		if (rest && !is_covered(&plan, root, seen))
			return g_build_filename(root->source, rest, NULL);
	}
	return NULL;
}

static bool check_project_write(const struct box_spec *spec, const char *target, const char *seen, GError **error)
{
	g_autofree char *path = spec->project ? find_source(spec, seen) : NULL;
	g_autofree char *holder = path ? box_autorun_find(spec, path) : NULL;

	if (!holder)
		return true;
	const char *name = box_path_beneath(holder, spec->workspace) ?: holder;
	g_autofree char *hint = g_strconcat("the operator can give --unprotect ", name, NULL);

	return box_fail(error, BOX_READ_ONLY, hint,
			"cannot write %s: %s is protected, since it decides what runs outside the sandbox", target,
			name);
}

bool box_protect_check_write(const struct box_spec *spec, const char *target, GError **error)
{
	g_autoptr(GPtrArray) guards = box_protect_plan_part(spec, BOX_GUARDS_OWN | BOX_GUARDS_ASKED, error);
	g_autofree char *seen = g_build_filename(spec->workspace_target, box_path_beneath(target, BOX_WORKSPACE), NULL);

	for (guint i = 0; guards && i < guards->len; i++) {
		const struct box_mount *guard = guards->pdata[i];
		const char *rest = box_path_beneath(seen, guard->target);

		if (rest && (!*rest || !guard->writable))
			return box_fail(error, BOX_READ_ONLY, "only the operator can change it, outside the sandbox",
					"cannot write %s: %s is protected", target, guard->target);
	}
	return guards && check_project_write(spec, target, seen, error);
}
