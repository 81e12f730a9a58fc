/*
 * Cgroup v2 lets a cgroup hold processes or hand controllers to its children, but not both, unless it is the root.
 * So the processes of a cgroup that is ours go into a leaf, and the sandboxes stand beside that leaf.
 */
#include "box-exec/limits/cgroup.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
	EVACUATION_ROUNDS = 50
};

static void lower_to_cgroup(gint64 limits[RESOURCES], const char *path)
{
	for (int r = 0; r < RESOURCES; r++) {
		g_autofree char *name = g_strconcat(controller_names[r], ".max", NULL);
		g_autofree char *text = cgroup_read(path, name);
		char *period;

		if (!text || !g_ascii_isdigit(*text))
			continue;
		gint64 value = g_ascii_strtoll(text, &period, 10);

		if (r == CPU)
			value = (gint64)((double)value * G_USEC_PER_SEC / g_ascii_strtod(period, NULL));
		limits[r] = MIN(limits[r], value);
	}
}

static void lower_to_lineage(gint64 limits[RESOURCES], const struct cgroup *own)
{
	g_autofree char *path = g_strdup(own->path);

	for (char *end = path + strlen(path); end && end >= path + own->top_length; end = strrchr(path, '/')) {
		*end = '\0';
		lower_to_cgroup(limits, path);
	}
}

static bool has_file(const char *directory, const char *name, int access_mode)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	return faccessat(AT_FDCWD, path, access_mode, AT_EACCESS) == 0;
}

/* Starting a process in a child takes the right to write the parent's cgroup.procs. */
static bool is_writable(const char *path)
{
	return has_file(path, ".", W_OK) && has_file(path, "cgroup.procs", W_OK);
}

static bool has_mark(const char *path, const char *attribute)
{
	char value;

	return getxattr(path, attribute, &value, 1) == 1 && value == '1';
}

/* A shared scope shows that an earlier box has asked, and was told no. */
static bool manager_has_delegated(const struct cgroup *own)
{
	gint64 ceiling[RESOURCES] = { NO_LIMIT, NO_LIMIT, NO_LIMIT };

	lower_to_lineage(ceiling, own);
	return !scope_is_shared_from(own, ceiling) && unit_is_delegated(own);
}

/* Being able to write a cgroup does not make it ours: root can write systemd's, and a user the user manager's. */
static bool is_delegated(const struct cgroup *own)
{
	bool top_of_container = strlen(own->path) == own->top_length;

	if (top_of_container || has_mark(own->path, "user.delegate") || has_mark(own->path, "trusted.delegate"))
		return true;
	/* A user's manager may leave no mark. Outside it, only an administrator can have let the user write here. */
	return geteuid() != 0 && (!strstr(own->path, "/user@") || manager_has_delegated(own));
}

static bool evacuate(const char *path, GError **error)
{
	BOX_AUTO_FD int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (directory < 0 || (mkdirat(directory, CGROUP_LEAF, 0755) < 0 && errno != EEXIST))
		return box_fail_errno(error, "cannot make a cgroup in %s", path);
	/* Processes fork while they are being moved, and one that is exiting stays listed for a moment. */
	for (gulong round = 0; round < EVACUATION_ROUNDS; round++) {
		g_autofree char *text = cgroup_read(path, "cgroup.procs");

		if (!text)
			return box_fail_errno(error, "cannot list the processes of %s", path);
		if (!*text)
			return true;
		g_auto(GStrv) pids = g_strsplit(g_strchomp(text), "\n", -1);

		if (g_strv_contains((const char *const *)pids, "0"))
			break; /* in another PID namespace, and so out of reach */
		for (char **pid = pids; *pid; pid++)
			if (!box_write_at(directory, CGROUP_LEAF "/cgroup.procs", *pid) && errno != ESRCH)
				return box_fail_errno(error, "cannot move the processes of %s", path);
		g_usleep(round * 100);
	}
	return box_fail(error, BOX_FAILED, NULL, "the cgroup %s holds processes that cannot be moved", path);
}

static bool offers_controllers(const char *path, GError **error)
{
	g_autofree char *offered = cgroup_read(path, "cgroup.controllers");

	for (int r = 0; r < RESOURCES; r++)
		if (cgroup_lists(offered, r))
			return true;
	return box_fail(error, BOX_FAILED, NULL, "the cgroup %s has no memory, cpu or pids controller", path);
}

/* One at a time, because a write that names a missing controller enables none. */
static void enable_controllers(const char *path, bool enabled[RESOURCES])
{
	g_autofree char *control = g_build_filename(path, "cgroup.subtree_control", NULL);
	g_autofree char *before = cgroup_read(path, "cgroup.subtree_control");

	for (int r = 0; r < RESOURCES; r++) {
		g_autofree char *request = g_strconcat("+", controller_names[r], NULL);

		enabled[r] = cgroup_lists(before, r) || box_write_at(AT_FDCWD, control, request);
	}
}

static char *parent_in_place(const struct cgroup *own, gint64 limits[RESOURCES], GError **error)
{
	bool in_leaf = g_str_has_suffix(own->path + own->top_length, "/" CGROUP_LEAF);
	g_autofree char *path = in_leaf ? g_path_get_dirname(own->path) : g_strdup(own->path);

	if (!is_writable(path)) {
		box_fail_errno(error, "cannot write the cgroup %s", path);
		return NULL;
	}
	if (in_leaf)
		lower_to_cgroup(limits, own->path);
	if (!has_file(path, "cgroup.type", F_OK)) /* only the root has none */
		return g_steal_pointer(&path);
	if (!in_leaf && !is_delegated(own)) {
		box_fail(error, BOX_FAILED, NULL, "the cgroup %s is not delegated", path);
		return NULL;
	}
	/* Also from the leaf: the box that moved us there may not have finished with the others. */
	return offers_controllers(path, error) && evacuate(path, error) ? g_steal_pointer(&path) : NULL;
}

static char *parent_in_scope(const struct cgroup *own, const char *id, gint64 limits[RESOURCES], GError **error)
{
	gint64 ceiling[RESOURCES] = { NO_LIMIT, NO_LIMIT, NO_LIMIT };

	lower_to_lineage(ceiling, own);
	g_autofree char *path = scope_enter(own, id, ceiling, error);

	/* Whatever comes of it, this process may have moved, so the stand-ins need the lower limits too. */
	for (int r = 0; r < RESOURCES; r++)
		limits[r] = MIN(limits[r], ceiling[r]);
	return path && evacuate(path, error) ? g_steal_pointer(&path) : NULL;
}

static bool scope_may_help(const struct cgroup *own, const GError *in_place)
{
	g_autofree char *top = g_strndup(own->path, own->top_length);

	return !box_error_is(in_place, BOX_READ_ONLY) && offers_controllers(top, NULL);
}

char *unified_parent(const struct cgroup *own, const char *id, gint64 limits[RESOURCES], bool enabled[RESOURCES],
		     GError **error)
{
	g_autoptr(GError) in_place = NULL;
	char *path = parent_in_place(own, limits, &in_place);

	if (in_place && scope_may_help(own, in_place)) {
		path = parent_in_scope(own, id, limits, error);
		g_prefix_error(error, "%s, and ", in_place->message);
	} else if (in_place) {
		g_propagate_error(error, g_steal_pointer(&in_place));
	}
	if (path)
		enable_controllers(path, enabled);
	return path;
}
