/* Only the start's descriptor is held: each directory is opened beneath it, listed and closed. */
#include "box-fs/search/walk.h"
#include "common/base/file.h"
#include "common/workspace/workspace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

/* No system call that a walk makes gives this. */
#define TOO_DEEP EMLINK

/* One directory. Each item is a d_type byte and then a name. */
struct level {
	GString *text;
	GArray *items; /* offsets into text */
	guint next;
	size_t path_length;
};

struct walk {
	struct box_workspace *workspace; /* held open, so that root keeps to its owner's rights */
	struct walk_options options;
	struct walk_start start;
	GString *path;
	struct level levels[WALK_MAX_DEPTH];
	int depth;
	bool pending; /* `path` is yet to be listed, or is the single file */
	size_t entries;
	bool cut;
};

struct walk *walk_open(const struct box_spec *spec, const struct walk_options *options, GError **error)
{
	g_autoptr(BoxWorkspace) workspace = box_workspace_open(spec, error);
	g_autofree char *shown = NULL;
	struct stat st;
	BOX_AUTO_FD int fd = workspace ? box_workspace_open_existing(workspace, options->path, &st, &shown, error) : -1;

	if (fd < 0)
		return NULL;
	if (options->directory_only && !S_ISDIR(st.st_mode)) {
		box_fail(error, BOX_NOT_A_DIRECTORY, "give the directory to search as the path",
			 "%s is not a directory", shown);
		return NULL;
	}
	struct walk *walk = g_new0(struct walk, 1);

	walk->workspace = g_steal_pointer(&workspace);
	walk->options = *options;
	walk->path = g_string_new(shown);
	walk->pending = true;
	walk->start.fd = g_steal_fd(&fd);
	walk->start.is_directory = S_ISDIR(st.st_mode);
	walk->start.prefix_length = (S_ISDIR(st.st_mode) ? strlen(shown) : (size_t)(strrchr(shown, '/') - shown)) + 1;
	return walk;
}

void walk_free(struct walk *walk)
{
	for (size_t i = 0; i < WALK_MAX_DEPTH && walk->levels[i].text; i++) {
		g_string_free(walk->levels[i].text, TRUE);
		g_array_unref(walk->levels[i].items);
	}
	g_string_free(walk->path, TRUE);
	box_close_fd(&walk->start.fd);
	box_workspace_free(walk->workspace);
	g_free(walk);
}

int walk_open_entry(const struct walk_start *start, const char *full_path, int flags)
{
	if (!start->is_directory || strlen(full_path) < start->prefix_length)
		return fcntl(start->fd, F_DUPFD_CLOEXEC, 0);
	return box_openat2(start->fd, full_path + start->prefix_length, flags, 0,
			   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

bool walk_entry_vanished(int failure)
{
	return failure == ENOENT || failure == ENOTDIR || failure == ELOOP || failure == ENXIO;
}

GError *walk_error(const char *path, int failure)
{
	GError *error = NULL;

	errno = failure;
	if (failure == TOO_DEEP || failure == ENAMETOOLONG)
		box_fail(&error, BOX_TOO_LARGE, "start the search further down",
			 "%s was not searched: it is more than %d levels or %d bytes below the start", path,
			 WALK_MAX_DEPTH, PATH_MAX - 1);
	else
		box_fail_errno(&error, "cannot read %s", path);
	return error;
}

static bool is_skipped(const char *name)
{
	static const char *const names[] = { ".git", "node_modules", "__pycache__", ".venv",
					     "venv", ".tox",         "dist",        "build" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (name[0] == names[i][0] && g_str_equal(name, names[i]))
			return true;
	return false;
}

static void add_item(struct level *level, int directory, const struct dirent64 *entry, enum walk_skip skip)
{
	const char *name = entry->d_name;
	unsigned char type = entry->d_type;
	struct stat st;

	if (type == DT_UNKNOWN && fstatat(directory, name, &st, AT_SYMLINK_NOFOLLOW) == 0)
		type = IFTODT(st.st_mode);
	if ((type != DT_REG && type != DT_DIR) || g_str_equal(name, ".") || g_str_equal(name, ".."))
		return;
	if (skip >= (type == DT_DIR ? SKIP_DIRECTORIES : SKIP_NAMES) && is_skipped(name))
		return;
	g_array_append_val(level->items, level->text->len);
	g_string_append_c(level->text, type);
	g_string_append_len(level->text, name, strlen(name) + 1);
}

static int compare_items(const void *a, const void *b, void *text)
{
	return strcmp((char *)text + *(const gsize *)a + 1, (char *)text + *(const gsize *)b + 1);
}

/* Lists walk->path as a new level. Returns 0 or an errno. */
static int descend(struct walk *walk)
{
	if (walk->depth == WALK_MAX_DEPTH)
		return TOO_DEEP;
	BOX_AUTO_FD int fd = walk_open_entry(&walk->start, walk->path->str, O_RDONLY | O_DIRECTORY);
	struct level *level = &walk->levels[walk->depth];
	_Alignas(struct dirent64) char buffer[32 * 1024];
	ssize_t length;

	if (fd < 0)
		return errno;
	if (!level->text) {
		level->text = g_string_new(NULL);
		level->items = g_array_new(FALSE, FALSE, sizeof(gsize));
	}
	g_string_truncate(level->text, 0);
	g_array_set_size(level->items, 0);
	while ((length = getdents64(fd, buffer, sizeof(buffer))) > 0)
		for (char *p = buffer; p < buffer + length; p += ((struct dirent64 *)p)->d_reclen)
			add_item(level, fd, (struct dirent64 *)p, walk->options.skip);
	if (length < 0)
		return errno;
	g_array_sort_with_data(level->items, compare_items, level->text->str);
	level->next = 0;
	level->path_length = walk->path->len;
	walk->depth++;
	return 0;
}

static struct walk_entry current_entry(const struct walk *walk, bool is_directory, int failure)
{
	const char *full = walk->path->str;

	return (struct walk_entry){ { full, full + MIN(walk->start.prefix_length, walk->path->len) },
				    is_directory,
				    failure };
}

/* Moves to the next item, whether or not the filter wants it. */
static bool advance(struct walk *walk, struct walk_entry *entry)
{
	if (walk->pending) {
		int failure = walk->start.is_directory ? descend(walk) : 0;

		walk->pending = false;
		*entry = current_entry(walk, walk->start.is_directory, failure);
		if (!walk->start.is_directory || (failure && !walk_entry_vanished(failure)))
			return true;
	}
	while (walk->depth > 0 && walk->levels[walk->depth - 1].next == walk->levels[walk->depth - 1].items->len)
		walk->depth--;
	if (walk->depth == 0)
		return false;
	if (walk->options.max_entries && walk->entries++ >= walk->options.max_entries) {
		walk->cut = true;
		return false;
	}
	struct level *level = &walk->levels[walk->depth - 1];
	const char *item = level->text->str + g_array_index(level->items, gsize, level->next++);

	g_string_truncate(walk->path, level->path_length);
	g_string_append_c(walk->path, '/');
	g_string_append(walk->path, item + 1);
	*entry = current_entry(walk, item[0] == DT_DIR, 0);
	walk->pending =
		entry->is_directory && (!walk->options.filter || glob_reaches_into(walk->options.filter, entry->path));
	return true;
}

bool walk_next(struct walk *walk, struct walk_entry *entry)
{
	const struct glob *filter = walk->options.filter;

	while (advance(walk, entry))
		if (entry->failure || !filter || glob_matches(filter, entry->path, entry->is_directory))
			return true;
	return false;
}

bool walk_was_cut(const struct walk *walk)
{
	return walk->cut;
}

const struct walk_start *walk_start(const struct walk *walk)
{
	return &walk->start;
}
