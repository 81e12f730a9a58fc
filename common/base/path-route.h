/* All that a path's meaning depends on: the directories and the symlinks that the kernel passes to resolve it. */
#pragma once

#include <glib.h>

typedef struct box_route {
	GPtrArray *steps; /* the paths, without symlinks, of all that is passed and is no symlink */
	GPtrArray *links; /* those of the symlinks */
	char *resolved;   /* where it ends; what is missing is taken as it is written */
	int failure;      /* the errno of the first step that could not be taken, or 0 */
} BoxRoute;

/* A relative path starts at the working directory. */
struct box_route box_route_trace(const char *path);

void box_route_clear(struct box_route *route);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BoxRoute, box_route_clear)
