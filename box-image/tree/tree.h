/*
 * Writes a directory in the form of an overlayfs layer, in constant memory. Paths are clean. The tree's own symlinks
 * are followed within it, but never in a path's last part; a later entry replaces an earlier. A failure leaves its
 * cause in errno.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

/* Extended attributes. overlayfs hides all of them from a sandbox, and obeys the first. */
#define TREE_OPAQUE "user.overlay.opaque"
#define TREE_IMPLIED "user.overlay.box.implied" /* a directory that had no entry of its own */
#define TREE_LINK "user.overlay.box.link"       /* a file that stands for a hard link, and holds its target's path */

enum {
	TREE_LINK_MODE = S_IFREG | 0400,
	TREE_MAX_ENTRIES = 1000 * 1000, /* for the caller to keep to */
};

typedef struct tree {
	int root;        /* the caller's */
	guint64 entries; /* that were made, implied directories too */
	bool has_marks;  /* there is something whose meaning depends on the layers below */

	/* The directory that is being written in, with the mode and the time to give back to it. */
	int parent;
	char *parent_path;
	struct stat parent_stat;
} Tree;

/* Of `st`, these use the mode and the time of modification. The second returns a descriptor for the next. */
bool tree_add_directory(struct tree *tree, const char *path, const struct stat *st);
int tree_add_file(struct tree *tree, const char *path);
bool tree_finish_file(int fd, const struct stat *st);
bool tree_add_symlink(struct tree *tree, const char *path, const char *target, const struct stat *st);
bool tree_add_fifo(struct tree *tree, const char *path, const struct stat *st);

/* To a path in this tree or, if there is none, in a layer below. */
bool tree_add_link(struct tree *tree, const char *path, const char *target);
/* To a file elsewhere. */
bool tree_link_from(struct tree *tree, const char *path, int directory, const char *name);

/* Hide what the layers below have at the path, or in it. What this one has stays. */
bool tree_add_whiteout(struct tree *tree, const char *path);
bool tree_make_opaque(struct tree *tree, const char *path);

/* Completes the directory that was last written in. */
bool tree_flush(struct tree *tree);
void tree_clear(struct tree *tree);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Tree, tree_clear)

bool tree_has_mark(int directory, const char *name, const char *mark);

static inline bool tree_is_whiteout(const struct stat *st)
{
	return S_ISCHR(st->st_mode);
}
