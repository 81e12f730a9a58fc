/*
 * Walks a tree, depth first, with a bounded number of descriptors at any depth. It follows no symlink, and goes only
 * into the directories that the caller enters:
 *
 *	g_auto(BoxWalk) walk = { 0 };
 *
 *	box_walk_start(&walk, parent, name, name);
 *	do
 *		if (S_ISDIR(walk.st.st_mode))
 *			box_walk_enter(&walk);
 *	while (box_walk_next(&walk));
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

typedef struct box_walk {
	bool sorted;     /* a directory's entries come in the order of their names' bytes */
	size_t max_path; /* unless 0, entering a directory with a longer path fails with ENAMETOOLONG */

	/* The current entry. */
	int directory;
	const char *name, *path;
	guint depth;    /* 0 for the start */
	struct stat st; /* as of when its directory was entered; zero after a failure */
	int failure;    /* the errno of examining it: ENOENT if it has gone */

	GString *buffer;
	GArray *levels;
} BoxWalk;

/* Makes `name` in `parent` the current entry. Every path starts with `path`, which may be empty. */
void box_walk_start(struct box_walk *walk, int parent, const char *name, const char *path);

/* The current entry's content comes next. These two leave the cause of a failure in errno. */
bool box_walk_enter(struct box_walk *walk);
/* The same with a descriptor that the caller has opened for it, or -1. The walk closes it. */
bool box_walk_enter_fd(struct box_walk *walk, int fd);

/* Returns false at the end. It also sets errno to the entry's `failure`. */
bool box_walk_next(struct box_walk *walk);

void box_walk_clear(struct box_walk *walk);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BoxWalk, box_walk_clear)
