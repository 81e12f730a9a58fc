#include "common/base/path-route.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <unistd.h>

enum {
	MAX_LINKS = 40
};

static void follow(struct box_route *route, const char *path, bool plain);

static char *read_link(struct box_route *route, const char *path)
{
	char *target = box_read_link(AT_FDCWD, path);

	if (target && route->links->len < MAX_LINKS)
		return target;
	if (target || errno != EINVAL)
		route->failure = target ? ELOOP : errno;
	g_free(target);
	return NULL;
}

static void take_step(struct box_route *route, const char *name, bool plain)
{
	g_autofree char *next = g_str_equal(name, "..") ? g_path_get_dirname(route->resolved)
							: g_build_filename(route->resolved, name, NULL);
	g_autofree char *target = plain || route->failure ? NULL : read_link(route, next);

	if (target) {
		g_ptr_array_add(route->links, g_steal_pointer(&next));
		follow(route, target, false);
		return;
	}
	g_ptr_array_add(route->steps, g_strdup(next));
	g_free(route->resolved);
	route->resolved = g_steal_pointer(&next);
}

static void follow(struct box_route *route, const char *path, bool plain)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);

	if (*path == '/') {
		g_free(route->resolved);
		route->resolved = g_strdup("/");
	}
	for (char **name = names; *name; name++)
		if (**name && !g_str_equal(*name, "."))
			take_step(route, *name, plain);
}

struct box_route box_route_trace(const char *path)
{
	char current[PATH_MAX];
	struct box_route route = { g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free),
				   g_strdup(*path != '/' && getcwd(current, sizeof(current)) ? current : "/"), 0 };
	/* Most paths have no symlink in them, which one call shows. */
	BOX_AUTO_FD int end = box_openat2(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);

	route.failure = end < 0 && errno == ENOENT && *path ? ENOENT : 0;
	follow(&route, path, end >= 0);
	return route;
}

void box_route_clear(struct box_route *route)
{
	g_ptr_array_unref(route->steps);
	g_ptr_array_unref(route->links);
	g_free(route->resolved);
}
