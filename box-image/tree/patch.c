#include "box-image/tree/patch.h"

#include "box-image/tree/path.h"
#include "common/base/file.h"
#include "common/base/walk.h"

#include <errno.h>
#include <fcntl.h>

/* The lowest `height` trees, as overlayfs would merge them. */
struct view {
	int base;
	const GPtrArray *trees;
	guint height;
};

typedef struct sight {
	char *place; /* the path from the base of what is seen, or NULL */
	struct stat st;
	guint merged; /* how many trees have a part in a directory */
} Sight;

static void sight_clear(struct sight *sight)
{
	g_free(sight->place);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sight, sight_clear)

struct patching {
	struct view below, with_layer, all;
	struct tree *patch;
};

/* Looks at one more part of a path in the trees that are `open`, and closes those that have no part in it. */
static struct sight look_in(const struct view *view, const char *path, bool *open)
{
	struct sight sight = { 0 };
	bool hidden = false;

	for (guint i = view->height; i-- > 0;) {
		g_autofree char *place =
			open[i] && !hidden ? g_build_filename(view->trees->pdata[i], path, NULL) : NULL;
		struct stat st;

		open[i] = false;
		if (!place || fstatat(view->base, place, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		open[i] = S_ISDIR(st.st_mode);
		sight.merged += open[i];
		hidden = !open[i] || tree_has_mark(view->base, place, TREE_OPAQUE);
		if (!sight.place && !tree_is_whiteout(&st)) {
			sight.place = g_steal_pointer(&place);
			sight.st = st;
		}
	}
	return sight;
}

/* Follows no symlink. The parents are looked for in `view`, and the last part in `last`, which is no higher. */
static struct sight look(const struct view *view, const struct view *last, const char *path)
{
	g_autofree bool *open = memset(g_new(bool, view->height + 1), true, view->height);

	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		g_autofree char *parent = g_strndup(path, slash - path);

		g_free(look_in(view, parent, open).place);
	}
	return look_in(last, path, open);
}

static char *read_link_in(void *user, const char *path)
{
	const struct view *view = user;
	g_auto(Sight) sight = look(view, view, path);

	return S_ISLNK(sight.st.st_mode) ? box_read_link(view->base, sight.place) : NULL;
}

/* Follows the symlinks in all but the last part. */
static char *locate(struct view *view, const char *path)
{
	g_autofree char *parent = path_parent(path), *resolved = path_resolve(parent, read_link_in, view);

	return resolved ? g_build_filename(resolved, path_name(path), NULL) : NULL;
}

/* Gives the patch the directories above a path, looking as they do without it. */
static bool copy_parents(struct patching *job, const char *path)
{
	g_autofree char *parent = path_parent(path);

	if (!*parent || faccessat(job->patch->root, parent, F_OK, AT_EACCESS) == 0)
		return true;
	g_auto(Sight) sight = look(&job->all, &job->all, parent);

	if (!sight.place)
		sight.st = (struct stat){ .st_mode = S_IFDIR | 0755, .st_mtim.tv_nsec = UTIME_NOW };
	errno = ENOTDIR;
	return S_ISDIR(sight.st.st_mode) && copy_parents(job, parent) &&
	       tree_add_directory(job->patch, parent, &sight.st);
}

static bool is_implied(const struct box_walk *at)
{
	return S_ISDIR(at->st.st_mode) && tree_has_mark(at->directory, at->name, TREE_IMPLIED);
}

static bool is_link_mark(const struct box_walk *at)
{
	return at->st.st_mode == TREE_LINK_MODE && tree_has_mark(at->directory, at->name, TREE_LINK);
}

static bool keep_what_is_below(struct patching *job, const struct box_walk *at)
{
	if (!is_implied(at))
		return true;
	g_auto(Sight) lower = look(&job->with_layer, &job->below, at->path);

	if (S_ISLNK(lower.st.st_mode)) {
		g_autofree char *target = box_read_link(job->below.base, lower.place);

		return target && copy_parents(job, at->path) &&
		       tree_add_symlink(job->patch, at->path, target, &lower.st);
	}
	return !S_ISDIR(lower.st.st_mode) || lower.st.st_mode == at->st.st_mode ||
	       (copy_parents(job, at->path) && tree_add_directory(job->patch, at->path, &lower.st));
}

static struct sight find_file(struct view *view, const char *target)
{
	g_autofree char *path = locate(view, target);

	return path ? look(view, view, path) : (struct sight){ 0 };
}

static bool link_below(struct patching *job, const struct box_walk *at, const char *path)
{
	g_autoptr(GString) target = box_read_at(at->directory, at->name, PATH_MAX);

	if (!target)
		return false;
	g_auto(Sight) source = find_file(&job->below, target->str);

	if (!source.place) /* the layer may have it itself, by way of a symlink below */
		source = find_file(&job->all, target->str);
	if (!source.place || S_ISDIR(source.st.st_mode) ||
	    (source.st.st_mode == TREE_LINK_MODE && tree_has_mark(job->all.base, source.place, TREE_LINK))) {
		errno = ENOENT;
		return false;
	}
	return copy_parents(job, path) && tree_link_from(job->patch, path, job->all.base, source.place);
}

static bool move_entry(struct patching *job, const struct box_walk *at, const char *path)
{
	g_auto(Sight) there = look(&job->all, &job->all, path);

	if (tree_is_whiteout(&at->st))
		return !there.place || (copy_parents(job, path) && tree_add_whiteout(job->patch, path));
	if (!S_ISDIR(at->st.st_mode))
		return copy_parents(job, path) && tree_link_from(job->patch, path, at->directory, at->name);
	if (!is_implied(at) && !(copy_parents(job, path) && tree_add_directory(job->patch, path, &at->st)))
		return false;
	if (!tree_has_mark(at->directory, at->name, TREE_OPAQUE))
		return true;
	g_autofree char *marker = g_build_filename(path, "opaque", NULL), *inside = locate(&job->all, marker);
	g_autofree char *directory = inside ? path_parent(inside) : NULL;

	return inside && copy_parents(job, inside) && tree_make_opaque(job->patch, directory);
}

/* Whether the patch has put a symlink back at the path or above it. */
static bool is_displaced(const struct patching *job, const char *path)
{
	BOX_AUTO_FD int fd = box_open_beneath(job->patch->root, *path ? path : ".", O_PATH | O_DIRECTORY);

	return fd < 0 && errno == ELOOP;
}

static bool move_displaced(struct patching *job, const struct box_walk *at)
{
	g_autofree char *parent = path_parent(at->path);

	if (!is_displaced(job, is_implied(at) ? at->path : parent) || is_link_mark(at))
		return true;
	g_autofree char *path = locate(&job->all, at->path);

	return path && move_entry(job, at, path);
}

static bool settle_marks(struct patching *job, const struct box_walk *at)
{
	if (is_link_mark(at)) {
		g_autofree char *path = locate(&job->all, at->path);

		return path && link_below(job, at, path);
	}
	if (!tree_is_whiteout(&at->st) || at->depth == 1)
		return true;
	g_autofree char *parent = path_parent(at->path);
	g_auto(Sight) directory = look(&job->all, &job->all, parent);

	return directory.merged != 1 || copy_parents(job, at->path);
}

static bool visit_layer(struct patching *job, bool (*visit)(struct patching *, const struct box_walk *), GError **error)
{
	g_auto(BoxWalk) walk = { .sorted = true };

	box_walk_start(&walk, job->all.base, job->all.trees->pdata[job->below.height], "");
	do {
		if (job->patch->entries > TREE_MAX_ENTRIES)
			return box_fail(error, BOX_TOO_LARGE, NULL, "it makes over 1,000,000 entries");
		if (!walk.failure && (walk.depth == 0 || (visit(job, &walk) && tree_flush(job->patch))) &&
		    (!S_ISDIR(walk.st.st_mode) || box_walk_enter(&walk)))
			continue;
		if (errno == ENOENT && is_link_mark(&walk))
			return box_fail(error, BOX_BAD_ARCHIVE, NULL,
					"%.200s is a hard link to a file that the image lacks", walk.path);
		return box_fail_errno(error, "cannot put %.200s on the layers below", walk.path);
	} while (box_walk_next(&walk));
	return true;
}

bool patch_write(int base, const GPtrArray *trees, struct tree *patch, GError **error)
{
	struct patching job = {
		{ base, trees, trees->len - 2 }, { base, trees, trees->len - 1 }, { base, trees, trees->len }, patch
	};

	/* One symlink may lead through another, and a hard link's target may have to be moved first. */
	return visit_layer(&job, keep_what_is_below, error) &&
	       (patch->entries == 0 || visit_layer(&job, move_displaced, error)) &&
	       visit_layer(&job, settle_marks, error);
}
