/*
 * Only the start's descriptor is held: each directory is opened beneath it, listed and closed. Any core lists and
 * filters a directory, ahead of the caller, who goes through the listings in order.
 */
#include "box-fs/search/walk.h"
#include "box-fs/search/read-ahead.h"
#include "box-fs/search/skip.h"
#include "common/base/file.h"
#include "common/workspace/workspace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

/* No system call that a walk makes gives these. */
#define TOO_DEEP EMLINK
#define TOO_MANY_RULES E2BIG

enum {
	NAMES_BLOCK = 512,
	MAX_EXAMPLES = 8,
};

struct item {
	const char *name;
	struct directory *inside; /* NULL unless the walk goes into it */
	bool is_directory, matches, entered, skipped;
};

/*
 * It is listed after its parent and freed before it. So what holds for all that is beneath a directory can be set here
 * while it is listed, and read through `parent` without a lock.
 */
struct directory {
	struct task task; /* first, so that one pointer serves as both */
	struct directory *parent;
	const char *name; /* the start has its full path */
	size_t path_length;
	int depth, failure;
	struct skip skip;
	GStringChunk *names;
	GArray *items;
	guint next; /* the caller's place in them */
};

struct walk {
	struct box_workspace *workspace; /* held open, so that root keeps to its owner's rights */
	struct walk_options options;
	struct walk_start start;
	char *start_path;
	struct skip_ancestry ancestry;
	struct read_ahead *ahead;
	struct directory *top;
	/* The caller's own. */
	GString *path;
	struct directory *current;
	struct directory *pending; /* at `path`, and yet to be entered */
	bool file_pending;         /* the start is a single file */
	size_t matches, skipped;
	GPtrArray *examples; /* of what was skipped */
	gint64 deadline;
	bool cut;
};

static task_function list_directory;

static struct directory *directory_new(struct directory *parent, const char *name)
{
	struct directory *directory = g_new0(struct directory, 1);

	directory->parent = parent;
	directory->skip.parent = parent ? &parent->skip : NULL;
	directory->name = name;
	directory->path_length = (parent ? parent->path_length + 1 : 0) + strlen(name);
	directory->depth = parent ? parent->depth + 1 : 0;
	return directory;
}

static void directory_free(struct directory *directory)
{
	for (guint i = 0; directory->items && i < directory->items->len; i++)
		g_clear_pointer(&g_array_index(directory->items, struct item, i).inside, directory_free);
	g_clear_pointer(&directory->items, g_array_unref);
	g_clear_pointer(&directory->names, g_string_chunk_free);
	skip_clear(&directory->skip);
	g_free(directory);
}

static void start_at_directory(struct walk *walk, const struct box_spec *spec)
{
	if (walk->options.skip != SKIP_NOTHING)
		skip_ancestry_read(&walk->ancestry, spec, walk->workspace, walk->start_path, walk->start.fd);
	walk->pending = walk->top = directory_new(NULL, walk->start_path);
	walk->top->skip = (struct skip){ .parent = walk->ancestry.parent,
					 .ignored = walk->ancestry.start_ignored,
					 .named = true };
	walk->ahead = read_ahead_new(list_directory, walk, &walk->top->task);
}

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
	walk->start.fd = g_steal_fd(&fd);
	walk->start.is_directory = S_ISDIR(st.st_mode);
	walk->start.prefix_length = (S_ISDIR(st.st_mode) ? strlen(shown) : (size_t)(strrchr(shown, '/') - shown)) + 1;
	walk->start_path = g_steal_pointer(&shown);
	walk->file_pending = !walk->start.is_directory;
	walk->examples = g_ptr_array_new_with_free_func(g_free);
	walk->deadline = g_get_monotonic_time() + options->deadline_sec * G_TIME_SPAN_SECOND;
	if (walk->start.is_directory)
		start_at_directory(walk, spec);
	return walk;
}

void walk_free(struct walk *walk)
{
	g_clear_pointer(&walk->ahead, read_ahead_free);
	g_clear_pointer(&walk->top, directory_free);
	skip_ancestry_clear(&walk->ancestry);
	g_ptr_array_unref(walk->examples);
	g_free(walk->start_path);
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
	else if (failure == TOO_MANY_RULES)
		box_fail(&error, BOX_TOO_LARGE, "set no_skip (--no-skip) to search without git's ignore rules",
			 "%s was not searched: its ignore rules are past %d lines or %d MiB or take too long, or its "
			 "git index is past %d MiB",
			 path, RULES_MAX_LINES, RULES_MAX_MIB, TRACKED_MAX_MIB);
	else
		box_fail_errno(&error, "cannot read %s", path);
	return error;
}

static struct search_path as_search_path(const struct walk *walk, const GString *path)
{
	return (struct search_path){ path->str, path->str + MIN(walk->start.prefix_length, path->len) };
}

/* `path` starts with the directory's own. */
static void set_last_name(GString *path, const struct directory *directory, const char *name)
{
	g_string_truncate(path, directory->path_length);
	g_string_append_c(path, '/');
	g_string_append(path, name);
}

static GString *path_of(const struct directory *directory)
{
	if (!directory->parent)
		return g_string_new(directory->name);
	GString *path = path_of(directory->parent);

	set_last_name(path, directory->parent, directory->name);
	return path;
}

static bool is_visible(const char *name, unsigned char type)
{
	return type == DT_REG || (type == DT_DIR && strcmp(name, ".") != 0 && strcmp(name, "..") != 0);
}

static void add_item(const struct walk *walk, struct directory *directory, GString *path, const char *name,
		     bool is_directory)
{
	const struct glob *filter = walk->options.filter;

	if (filter)
		set_last_name(path, directory, name);
	bool matches = !filter || box_glob_matches(filter, as_search_path(walk, path), is_directory);
	bool entered = is_directory && (!filter || box_glob_reaches_into(filter, as_search_path(walk, path)));

	if (!matches && !entered)
		return;
	struct item item = {
		g_string_chunk_insert(directory->names, name), NULL, is_directory, matches, entered, false
	};

	g_array_append_val(directory->items, item);
}

static unsigned char type_of(int directory, const struct dirent64 *entry)
{
	struct stat st;

	if (entry->d_type == DT_UNKNOWN && fstatat(directory, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
		return IFTODT(st.st_mode);
	return entry->d_type;
}

/* What the filter spells out is searched, whatever the rules say. `path` is the item's. */
static void settle_item(const struct walk *walk, struct directory *directory, struct item *item, const GString *path,
			enum skip_verdict verdict)
{
	bool skipped = verdict == ENTRY_SKIPPED;
	struct naming naming = { 0 };

	if (walk->options.filter && walk->options.skip != SKIP_NOTHING)
		naming = box_glob_naming(walk->options.filter, as_search_path(walk, path));
	item->matches &= !skipped || naming.as_match;
	item->entered &= !skipped || naming.as_step;
	item->skipped = !item->matches && !item->entered;
	if (!item->entered)
		return;
	item->inside = directory_new(directory, item->name);
	item->inside->skip.ignored = verdict != ENTRY_KEPT;
	item->inside->skip.named = naming.as_step;
}

/* Returns 0 or an errno. */
static int settle_items(const struct walk *walk, struct directory *directory, GString *path, struct skip_directory seen)
{
	bool skips = walk->options.skip != SKIP_NOTHING;
	g_autoptr(GString) within = g_string_new(walk->ancestry.start);

	g_string_truncate(path, directory->path_length);
	seen.path = g_string_append(within, path->str + walk->top->path_length)->str;
	if (skips && (walk->ancestry.too_large || !skip_enter(&directory->skip, &walk->ancestry.top, &seen)))
		return TOO_MANY_RULES;
	for (guint i = 0; i < directory->items->len; i++) {
		struct item *item = &g_array_index(directory->items, struct item, i);
		enum skip_verdict verdict = ENTRY_KEPT;

		if (skips) {
			g_string_append_c(g_string_truncate(within, directory->skip.path_length), '/');
			verdict = skip_judge(&directory->skip, g_string_append(within, item->name)->str,
					     item->is_directory, walk->options.skip == SKIP_NAMES);
		}
		if (verdict == ENTRY_TOO_COSTLY)
			return TOO_MANY_RULES;
		if (verdict == ENTRY_SKIPPED || item->entered) {
			set_last_name(path, directory, item->name);
			settle_item(walk, directory, item, path, verdict);
		}
	}
	return 0;
}

/* Returns 0 or an errno. */
static int read_items(const struct walk *walk, struct directory *directory)
{
	g_autoptr(GString) path = path_of(directory);
	BOX_AUTO_FD int fd = walk_open_entry(&walk->start, path->str, O_RDONLY | O_DIRECTORY);
	_Alignas(struct dirent64) char buffer[32 * 1024];
	struct skip_directory seen = { .fd = fd };
	ssize_t length;

	if (fd < 0)
		return errno;
	while ((length = getdents64(fd, buffer, sizeof(buffer))) > 0) {
		for (char *p = buffer; p < buffer + length; p += ((struct dirent64 *)p)->d_reclen) {
			const struct dirent64 *entry = (struct dirent64 *)p;
			unsigned char type = type_of(fd, entry);

			if (entry->d_name[0] == '.') {
				seen.has_git |= g_str_equal(entry->d_name, ".git");
				seen.has_gitignore |= g_str_equal(entry->d_name, ".gitignore");
			}
			if (is_visible(entry->d_name, type))
				add_item(walk, directory, path, entry->d_name, type == DT_DIR);
		}
	}
	return length < 0 ? errno : settle_items(walk, directory, path, seen);
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(((const struct item *)a)->name, ((const struct item *)b)->name);
}

static size_t list_directory(struct task *task, GQueue *more, void *walk)
{
	struct directory *directory = (struct directory *)task;
	size_t size = sizeof(*directory) + NAMES_BLOCK;

	directory->names = g_string_chunk_new(NAMES_BLOCK);
	directory->items = g_array_new(FALSE, FALSE, sizeof(struct item));
	directory->failure = directory->depth == WALK_MAX_DEPTH ? TOO_DEEP : read_items(walk, directory);
	size += skip_size(&directory->skip);
	if (directory->failure)
		return size;
	g_array_sort(directory->items, compare_items);
	for (guint i = 0; i < directory->items->len; i++) {
		const struct item *item = &g_array_index(directory->items, struct item, i);

		size += sizeof(*item) + strlen(item->name);
		if (item->inside)
			task_append(more, &item->inside->task);
	}
	return size;
}

/* Returns 0, or the errno to report. */
static int enter_pending(struct walk *walk)
{
	walk->current = g_steal_pointer(&walk->pending);
	read_ahead_finish(walk->ahead, &walk->current->task);
	return walk_entry_vanished(walk->current->failure) ? 0 : walk->current->failure;
}

/* Leaves and frees the directories that are finished. Returns NULL at the end. */
static const struct item *next_item(struct walk *walk)
{
	while (walk->current && (walk->current->failure || walk->current->next == walk->current->items->len)) {
		struct directory *parent = walk->current->parent;

		if (parent)
			g_clear_pointer(&g_array_index(parent->items, struct item, parent->next - 1).inside,
					directory_free);
		walk->current = parent;
	}
	if (!walk->current)
		return NULL;
	const struct item *item = &g_array_index(walk->current->items, struct item, walk->current->next);

	walk->matches += item->matches;
	walk->cut |= (walk->options.max_matches && walk->matches > walk->options.max_matches) ||
		     (walk->options.deadline_sec && item->inside && g_get_monotonic_time() > walk->deadline);
	walk->current->next += !walk->cut;
	return walk->cut ? NULL : item;
}

/* Each example has another name, or they might all be __pycache__. Nobody misses .git. */
static void note_skipped(struct walk *walk, const char *name)
{
	if (g_str_equal(name, ".git"))
		return;
	walk->skipped++;
	for (guint i = 0; i < walk->examples->len; i++)
		if (g_str_equal(strrchr(walk->examples->pdata[i], '/') + 1, name))
			return;
	if (walk->examples->len < MAX_EXAMPLES)
		g_ptr_array_add(walk->examples, g_utf8_make_valid(walk->path->str, -1));
}

static bool give(const struct walk *walk, struct walk_entry *entry, bool is_directory, int failure)
{
	*entry = (struct walk_entry){ as_search_path(walk, walk->path), is_directory, failure };
	return true;
}

bool walk_next(struct walk *walk, struct walk_entry *entry)
{
	if (walk->file_pending) {
		walk->file_pending = false;
		give(walk, entry, false, 0);
		walk->matches = !walk->options.filter || box_glob_matches(walk->options.filter, entry->path, false);
		return walk->matches > 0;
	}
	for (;;) {
		int failure = walk->pending ? enter_pending(walk) : 0;

		if (failure)
			return give(walk, entry, true, failure);
		const struct item *item = next_item(walk);

		if (!item)
			return false;
		set_last_name(walk->path, walk->current, item->name);
		walk->pending = item->inside;
		if (item->skipped)
			note_skipped(walk, item->name);
		if (item->matches)
			return give(walk, entry, item->is_directory, 0);
	}
}

bool walk_was_cut(const struct walk *walk)
{
	return walk->cut;
}

bool walk_check_filter(const struct walk *walk, GError **error)
{
	return walk->matches > 0 || !walk->options.filter || box_glob_check_sound(walk->options.filter, error);
}

char *walk_describe_skipped(const struct walk *walk, const char *option)
{
	if (walk->skipped == 0)
		return NULL;
	GString *text = g_string_new("nothing matched, but ignored or generated paths were skipped (");

	for (guint i = 0; i < walk->examples->len; i++)
		g_string_append_printf(text, "%s%s", i > 0 ? ", " : "", (char *)walk->examples->pdata[i]);
	if (walk->skipped > walk->examples->len)
		g_string_append_printf(text, " and %zu more", walk->skipped - walk->examples->len);
	g_string_append_printf(text, "): give one as the path, or use %s", option);
	return g_string_free(text, FALSE);
}

const struct walk_start *walk_start(const struct walk *walk)
{
	return &walk->start;
}
