#include "common/base/walk.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>

enum {
	HELD_LEVELS = 32 /* deeper directories are closed on the way down, and found again through ".." */
};

struct status {
	struct stat st;
	int failure;
};

struct level {
	int fd;
	struct stat st; /* known once it has been closed */
	size_t path_length;
	GPtrArray *names;
	struct status *statuses;
	guint next;
};

static struct status examine(int directory, const char *name)
{
	struct status status = { 0 };

	if (fstatat(directory, name, &status.st, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
		status.failure = errno;
	return status;
}

static void visit(struct box_walk *walk, int directory, const char *name, struct status status)
{
	walk->directory = directory;
	walk->name = name;
	walk->path = walk->buffer->str;
	walk->depth = walk->levels->len;
	walk->st = status.st;
	errno = walk->failure = status.failure;
}

static void clear_level(void *data)
{
	struct level *level = data;

	box_close_fd(&level->fd);
	g_ptr_array_unref(level->names);
	g_free(level->statuses);
}

void box_walk_start(struct box_walk *walk, int parent, const char *name, const char *path)
{
	walk->buffer = g_string_new(path);
	walk->levels = g_array_new(FALSE, FALSE, sizeof(struct level));
	g_array_set_clear_func(walk->levels, clear_level);
	visit(walk, parent, name, examine(parent, name));
}

static struct level *level_up(const struct box_walk *walk, guint steps)
{
	return &g_array_index(walk->levels, struct level, walk->levels->len - 1 - steps);
}

bool box_walk_enter_fd(struct box_walk *walk, int fd)
{
	struct level level = { .fd = fd, .path_length = walk->buffer->len };

	if (walk->max_path && level.path_length > walk->max_path)
		errno = ENAMETOOLONG;
	else if (fd >= 0)
		level.names = box_list_directory(fd);
	if (!level.names) {
		box_close_fd(&fd);
		return false;
	}
	if (walk->sorted)
		g_ptr_array_sort(level.names, box_compare_strings);
	/* At once, so that a file has little time to slip through by being renamed. */
	level.statuses = g_new(struct status, level.names->len);
	for (guint i = 0; i < level.names->len; i++)
		level.statuses[i] = examine(fd, level.names->pdata[i]);
	if (walk->levels->len > HELD_LEVELS && fstat(level_up(walk, 0)->fd, &level_up(walk, 0)->st) == 0)
		box_close_fd(&level_up(walk, 0)->fd);
	g_array_append_val(walk->levels, level);
	return true;
}

bool box_walk_enter(struct box_walk *walk)
{
	return box_walk_enter_fd(walk, box_open_directory(walk->directory, walk->name));
}

/* If the directory was moved meanwhile, its parent is another one, and may be outside the tree. */
static void find_again(struct level *outer, int inner)
{
	BOX_AUTO_FD int parent = box_open_directory(inner, "..");
	struct stat st;

	if (parent >= 0 && fstat(parent, &st) == 0 && box_same_file(&st, &outer->st))
		outer->fd = g_steal_fd(&parent);
}

bool box_walk_next(struct box_walk *walk)
{
	while (walk->levels->len > 0 && level_up(walk, 0)->next == level_up(walk, 0)->names->len) {
		if (walk->levels->len > 1 && level_up(walk, 1)->fd < 0)
			find_again(level_up(walk, 1), level_up(walk, 0)->fd);
		g_array_set_size(walk->levels, walk->levels->len - 1);
	}
	if (walk->levels->len == 0)
		return false;
	struct level *level = level_up(walk, 0);
	guint i = level->next++;

	g_string_truncate(walk->buffer, level->path_length);
	if (level->path_length > 0)
		g_string_append_c(walk->buffer, '/');
	g_string_append(walk->buffer, level->names->pdata[i]);
	visit(walk, level->fd, level->names->pdata[i],
	      level->fd < 0 ? (struct status){ .failure = ESTALE } : level->statuses[i]);
	return true;
}

void box_walk_clear(struct box_walk *walk)
{
	if (walk->buffer)
		g_string_free(g_steal_pointer(&walk->buffer), TRUE);
	g_clear_pointer(&walk->levels, g_array_unref);
}
