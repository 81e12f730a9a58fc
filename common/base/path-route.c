#include "common/base/path-route.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

enum {
	MAX_LINKS = 40
};

static void follow(struct box_route *route, const char *path);

static void take_step(struct box_route *route, const char *name)
{
	g_autofree char *next = g_str_equal(name, "..") ? g_path_get_dirname(route->resolved)
							: g_build_filename(route->resolved, name, NULL);
	g_autofree char *target = g_malloc(PATH_MAX);
	ssize_t length = route->failure ? -1 : readlink(next, target, PATH_MAX - 1);

	if (length >= 0 && route->links->len < MAX_LINKS) {
		target[length] = '\0';
		g_ptr_array_add(route->links, g_steal_pointer(&next));
		follow(route, target);
		return;
	}
	if (!route->failure && (length >= 0 || errno != EINVAL))
		route->failure = length >= 0 ? ELOOP : errno;
	g_ptr_array_add(route->steps, g_strdup(next));
	g_free(route->resolved);
	route->resolved = g_steal_pointer(&next);
}

static void follow(struct box_route *route, const char *path)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);

	if (*path == '/') {
		g_free(route->resolved);
		route->resolved = g_strdup("/");
	}
	for (char **name = names; *name; name++)
		if (**name && !g_str_equal(*name, "."))
			take_step(route, *name);
}

struct box_route box_route_trace(const char *path)
{
	char current[PATH_MAX];
	struct box_route route = { g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free),
				   g_strdup(*path != '/' && getcwd(current, sizeof(current)) ? current : "/"), 0 };

	follow(&route, path);
	return route;
}

void box_route_clear(struct box_route *route)
{
	g_ptr_array_unref(route->steps);
	g_ptr_array_unref(route->links);
	g_free(route->resolved);
}
