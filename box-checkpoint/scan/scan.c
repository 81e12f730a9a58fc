/*
 * Threads take tasks from one stack: to list a directory, or to examine a batch of its names. Whoever ends the last
 * task beneath a directory stores its listing. A descriptor is held only while names are examined, so depth costs none.
 */
#include "box-checkpoint/scan/scan.h"

#include "box-checkpoint/scan/examine.h"
#include "box-checkpoint/store/listing.h"
#include "common/base/file.h"
#include "common/base/glob.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/base/text.h"
#include "common/settings/layout.h"
#include "common/spec/spec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
	MAX_THREADS = 8,
	BATCH = 128,
};

struct directory {
	struct directory *parent;
	guint depth;
	struct entry *entry;        /* in the parent's entries */
	const struct entry *before; /* the same in the latest checkpoint, or NULL */
	struct listing *old;
	int fd;
	GPtrArray *names;
	struct entry *entries;
	atomic_uint batches, tasks; /* that have not ended; a subdirectory counts as a task */
};

struct task {
	struct directory *directory;
	guint first; /* of a batch; the task for the first one lists the directory */
};

struct scanner {
	struct store *store, *contents;
	struct glob *excludes;
	struct stat private;
	GAsyncQueue *tasks;
	atomic_bool changed, restamped;
	atomic_ullong files, bytes;
	_Atomic(GError *) error;
	GMutex mutex;
	GPtrArray *skipped; /* of JSON objects */
	json_t *changing;
};

static struct task the_end;

static void push(struct scanner *scanner, struct directory *directory, guint first)
{
	struct task task = { directory, first };

	g_async_queue_push_front(scanner->tasks, g_memdup2(&task, sizeof(task)));
}

static void push_directory(struct scanner *scanner, struct directory *parent, struct entry *entry,
			   const struct entry *before)
{
	struct directory *directory = g_new(struct directory, 1);

	*directory = (struct directory){ .parent = parent, .entry = entry, .fd = -1, .batches = 1, .tasks = 1 };
	directory->before = is_directory(before) ? before : NULL;
	if (parent) {
		directory->depth = parent->depth + 1;
		parent->tasks++;
	}
	push(scanner, directory, 0);
}

/* The first failure stands, and the remaining tasks do no work. */
static void fail(struct scanner *scanner, GError *error)
{
	GError *none = NULL;

	if (error && !atomic_compare_exchange_strong(&scanner->error, &none, error))
		g_error_free(error);
}

static void append_path(GString *path, const struct directory *directory, const char *name)
{
	if (directory->parent)
		append_path(path, directory->parent, directory->entry->name);
	if (path->len)
		g_string_append_c(path, '/');
	g_string_append(path, name);
}

/* The kernel takes only so long a path at once, so `path` is cut up. */
static int open_path(int start, char *path)
{
	char *cut = strnlen(path, PATH_MAX) < PATH_MAX ? NULL : memrchr(path, '/', PATH_MAX);

	if (!cut)
		return box_open_beneath(start, path, O_RDONLY | O_DIRECTORY);
	*cut = '\0';
	BOX_AUTO_FD int step = box_open_beneath(start, path, O_PATH | O_DIRECTORY);

	return step < 0 ? -1 : open_path(step, cut + 1);
}

static int open_directory(const struct scanner *scanner, const struct directory *directory)
{
	g_autoptr(GString) path = g_string_new(directory->parent ? NULL : ".");

	if (directory->parent)
		append_path(path, directory->parent, directory->entry->name);
	return open_path(scanner->store->workspace, path->str);
}

static bool is_private(const struct scanner *scanner, int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && box_same_file(&st, &scanner->private);
}

static bool list(struct scanner *scanner, struct directory *directory, GError **error)
{
	directory->fd = open_directory(scanner, directory);
	if (directory->fd >= 0 && is_private(scanner, directory->fd)) {
		*directory->entry = (struct entry){ .name = directory->entry->name, .kind = ENTRY_EXCLUDED };
		return true;
	}
	if (directory->fd < 0 || !(directory->names = box_list_directory(directory->fd)))
		return directory->parent ? examine_failure(directory->entry, error)
					 : box_fail_errno(error, "cannot list %s", scanner->store->workspace_path);
	g_ptr_array_sort(directory->names, box_compare_strings);
	directory->entries = g_new0(struct entry, directory->names->len + 1);
	/* If it is damaged, the files are simply read again. */
	directory->old = directory->before ? listing_read(scanner->store, &directory->before->hash, NULL) : NULL;
	for (guint first = BATCH; first < directory->names->len; first += BATCH) {
		directory->batches++;
		directory->tasks++;
		push(scanner, directory, first);
	}
	return true;
}

static bool is_excluded(const struct scanner *scanner, const struct directory *directory, const char *name)
{
	if (!scanner->excludes)
		return false;
	g_autoptr(GString) path = g_string_new(BOX_WORKSPACE);
	struct stat st;

	append_path(path, directory, name);
	return fstatat(directory->fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	       box_glob_matches(scanner->excludes, (struct search_path){ path->str, path->str + sizeof(BOX_WORKSPACE) },
				S_ISDIR(st.st_mode));
}

static bool examine_batch(struct scanner *scanner, struct directory *directory, guint first, GError **error)
{
	for (guint i = first; i < MIN(first + BATCH, directory->names->len); i++) {
		struct entry *entry = &directory->entries[i];
		const char *name = directory->names->pdata[i];
		const struct entry *before = directory->old ? listing_find(directory->old, name) : NULL;

		*entry = (struct entry){ .name = name, .kind = ENTRY_EXCLUDED };
		if (!is_excluded(scanner, directory, name) &&
		    !examine(scanner->contents, directory->fd, entry, before, error))
			return false;
		if (entry->kind == ENTRY_DIRECTORY && directory->depth == LISTING_MAX_DEPTH)
			*entry = (struct entry){ .name = name, .kind = ENTRY_TOO_DEEP };
		if (entry->kind == ENTRY_DIRECTORY)
			push_directory(scanner, directory, entry, before);
	}
	return true;
}

static void note_flaw(struct scanner *scanner, const struct directory *directory, const struct entry *entry)
{
	g_autoptr(GString) path = g_string_new(NULL);

	append_path(path, directory, entry->name);
	g_mutex_lock(&scanner->mutex);
	if (entry_is_torn(entry))
		json_array_append_new(scanner->changing, box_json_text(path->str));
	else
		g_ptr_array_add(scanner->skipped, json_pack("{so ss}", "path", box_json_text(path->str), "reason",
							    entry_skip_reason(entry)));
	g_mutex_unlock(&scanner->mutex);
}

/* Closes the gaps of names that have gone. Returns how many entries are left. */
static guint tally(struct scanner *scanner, struct directory *directory)
{
	guint64 files = 0, bytes = 0;
	guint count = 0;

	for (guint i = 0; i < directory->names->len; i++) {
		struct entry entry = directory->entries[i];

		directory->entries[i].target = NULL;
		if (entry.kind == ENTRY_GONE)
			continue;
		if (entry_is_torn(&entry) || (entry_skip_reason(&entry) && entry.kind != ENTRY_EXCLUDED))
			note_flaw(scanner, directory, &entry);
		files += entry.kind == ENTRY_FILE;
		bytes += entry.size;
		directory->entries[count++] = entry;
	}
	scanner->files += files;
	scanner->bytes += bytes;
	return count;
}

/* Notes a change. Returns whether the old listing will do, which also takes the same inodes and the like. */
static bool repeats(struct scanner *scanner, const struct listing *old, const struct entry *entries, guint count)
{
	bool alike = old && old->entries->len == count, identical = true;

	for (guint i = 0; alike && i < count; i++) {
		const struct entry *a = listing_at(old, i), *b = &entries[i];

		alike = g_str_equal(a->name, b->name) && entry_alike(a, b) &&
			(a->kind == ENTRY_DIRECTORY || same_time(a->mtime, b->mtime)) &&
			entry_is_torn(a) == entry_is_torn(b);
		if (a->inode != b->inode || !same_time(a->ctime, b->ctime))
			scanner->restamped = true;
		identical = identical && hash_equal(&a->hash, &b->hash) && a->inode == b->inode &&
			    same_time(a->mtime, b->mtime) && same_time(a->ctime, b->ctime) && a->uid == b->uid &&
			    a->gid == b->gid;
	}
	if (!alike)
		scanner->changed = true;
	return alike && identical;
}

static void store_listing(struct scanner *scanner, struct directory *directory)
{
	guint count = tally(scanner, directory);
	GError *error = NULL;

	if (repeats(scanner, directory->old, directory->entries, count))
		directory->entry->hash = directory->before->hash;
	else if (!listing_add(scanner->store, directory->entries, count, &directory->entry->hash, &error))
		fail(scanner, error);
}

static void free_directory(struct directory *directory)
{
	for (guint i = 0; directory->names && i < directory->names->len; i++)
		g_free((char *)directory->entries[i].target);
	g_clear_pointer(&directory->names, g_ptr_array_unref);
	listing_free(directory->old);
	g_free(directory->entries);
	g_free(directory);
}

static void end_task(struct scanner *scanner, struct directory *directory)
{
	while (directory && --directory->tasks == 0) {
		struct directory *parent = directory->parent;

		if (directory->names && !scanner->error)
			store_listing(scanner, directory);
		free_directory(directory);
		directory = parent;
	}
	for (int i = 0; !directory && i < MAX_THREADS; i++)
		g_async_queue_push(scanner->tasks, &the_end);
}

static void *work(void *user)
{
	struct scanner *scanner = user;

	for (struct task *task; (task = g_async_queue_pop(scanner->tasks)) != &the_end; g_free(task)) {
		struct directory *directory = task->directory;
		GError *error = NULL;

		if (!scanner->error && (task->first > 0 || list(scanner, directory, &error)) && directory->names)
			examine_batch(scanner, directory, task->first, &error);
		fail(scanner, error);
		if (--directory->batches == 0)
			box_close_fd(&directory->fd);
		end_task(scanner, directory);
	}
	return NULL;
}

/* If no thread can be started, this one does it all. */
static void work_in_threads(struct scanner *scanner)
{
	GThread *threads[MAX_THREADS] = { 0 };
	guint count = MIN(g_get_num_processors(), MAX_THREADS);

	for (guint i = 1; i < count; i++)
		threads[i] = g_thread_try_new("scan", work, scanner, NULL);
	work(scanner);
	for (guint i = 1; i < count; i++)
		if (threads[i])
			g_thread_join(threads[i]);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(box_json_string(*(json_t *const *)a, "path"), box_json_string(*(json_t *const *)b, "path"));
}

static bool run(struct scanner *scanner, struct scan *scan, GError **error)
{
	struct entry root = { .name = "." }, before = { .kind = ENTRY_DIRECTORY };
	G_GNUC_UNUSED g_autoptr(GAsyncQueue) tasks = scanner->tasks = g_async_queue_new();
	g_autoptr(GPtrArray) skipped = scanner->skipped = g_ptr_array_new();
	struct stat st;

	if (scan->latest)
		before.hash = scan->known_root;
	push_directory(scanner, NULL, &root, scan->latest && !scan->reread ? &before : NULL);
	work_in_threads(scanner);
	g_ptr_array_sort(skipped, compare_paths);
	for (guint i = 0; i < skipped->len; i++)
		json_array_append_new(scan->skipped, skipped->pdata[i]);
	scan->root = root.hash;
	scan->files = scanner->files;
	scan->bytes = scanner->bytes;
	scan->mode = fstat(scanner->store->workspace, &st) == 0 ? st.st_mode : 0;
	scan->changed = scanner->changed || !scan->latest || scan->mode != scan->latest->mode;
	scan->restamped = scanner->restamped;
	if (scanner->error)
		g_propagate_error(error, scanner->error);
	return !scanner->error;
}

struct scan *scan_workspace(struct store *store, const struct scan_options *options, GError **error)
{
	struct scanner scanner = { .store = store, .contents = options->hash_only ? NULL : store };
	g_autofree char *private = box_private_path();
	g_autoptr(Scan) scan = g_new0(struct scan, 1);
	g_autoptr(Glob) excludes = NULL;
	g_auto(BoxRights) rights = { 0 };

	if (options->excludes && options->excludes[0]) {
		scanner.excludes = excludes = box_glob_parse((const char *const *)options->excludes, error);
		if (!excludes || !box_glob_check_sound(excludes, error))
			return NULL;
	}
	box_act_as_self(&rights);
	if (stat(private, &scanner.private) < 0) {
		box_fail_errno(error, "cannot examine %s", private);
		return NULL;
	}
	store_sweep_staging(store);
	scan->skipped = json_array();
	scan->changing = scanner.changing = json_array();
	scan->latest = record_latest(store);
	if (scan->latest)
		scan->known_root = scan_known_root(store, scan->latest);
	scan->reread = store_is_marked_damaged(store);
	if (!box_act_as_owner_of(&rights, store->workspace, error) || !run(&scanner, scan, error))
		return NULL;
	return g_steal_pointer(&scan);
}

void scan_free(struct scan *scan)
{
	if (!scan)
		return;
	json_decref(scan->skipped);
	json_decref(scan->changing);
	record_free(scan->latest);
	g_free(scan);
}
