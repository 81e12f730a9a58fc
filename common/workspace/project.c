/*
 * Each id that box has chosen has a record, <private_path>/projects/ID: {"version": 1, "path", "directory"}. It stays
 * for as long as any file has the id, and is how box tells its own ids from those of others.
 *
 * A holder has read locks on two bytes of the record, whose offsets are its caps. So the kernel keeps the list of
 * holders, and forgets one that is killed. A flock on the record covers each change to the project.
 */
#include "common/workspace/project.h"

#include "common/base/directory-id.h"
#include "common/base/file.h"
#include "common/base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define CAPS_SPAN ((gint64)1 << 40)
#define MIB_LOCKS 0
#define ENTRY_LOCKS CAPS_SPAN
#define WRITER_LOCKS (2 * CAPS_SPAN) /* a third byte, of each holder that does not just stand by */

enum {
	VERSION = 1,
	LONGEST_RECORD = 1 << 16,
	ROOM_BYTES = 1 << 20,
	ROOM_ENTRIES = 8,
	FEW_RECORDS = 16,
};

struct box_project {
	const char *private_path; /* interned */
	guint32 id;
	int record, tree;
};

typedef struct box_project BoxOpenProject;

static void close_project(struct box_project *project)
{
	box_close_fd(&project->record);
	box_close_fd(&project->tree);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BoxOpenProject, close_project)

static int open_tree(const char *path)
{
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static char *record_path(const char *private_path, guint32 id)
{
	return g_strdup_printf("%s/projects/%u", private_path, id);
}

static int open_record(const char *private_path, guint32 id, int flags)
{
	g_autofree char *path = record_path(private_path, id);

	return open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
}

static json_t *read_record(const struct box_project *project)
{
	g_autofree char *path = record_path(project->private_path, project->id);
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, LONGEST_RECORD);
	json_auto_t *record = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;

	return box_json_int(record, "version") == VERSION && box_json_string(record, "path") ? json_incref(record)
											     : NULL;
}

/* A power cut must not leave marked files without a record. */
static bool write_record(const struct box_project *project, int records)
{
	g_autofree char *path = box_path_of(project->tree), *directory = box_directory_id(path);
	json_auto_t *record = json_pack("{si ss ss}", "version", VERSION, "path", path, "directory", directory);

	return record && json_dumpfd(record, project->record, JSON_COMPACT) == 0 && fsync(project->record) == 0 &&
	       fsync(records) == 0;
}

static bool is_top(const struct box_project *project, const json_t *record)
{
	g_autofree char *path = box_path_of(project->tree), *directory = box_directory_id(path);

	return box_same_directory(directory, path, box_json_string(record, "directory"),
				  box_json_string(record, "path"));
}

static bool lock_cap(int record, gint64 base, gint64 cap)
{
	struct flock lock = { .l_type = F_RDLCK, .l_start = base + CLAMP(cap, 1, CAPS_SPAN - 1), .l_len = 1 };

	return fcntl(record, F_OFD_SETLK, &lock) == 0;
}

/* Among the locks of other descriptors than this one; 0 if there are none. */
static gint64 tightest_cap(int record, gint64 base)
{
	for (gint64 tightest = 0;;) {
		struct flock lock = { .l_type = F_WRLCK, .l_start = base, .l_len = tightest ? tightest : CAPS_SPAN };

		if (fcntl(record, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK || lock.l_start <= base)
			return tightest;
		tightest = lock.l_start - base;
	}
}

bool box_project_is_own(const char *private_path, guint32 id)
{
	g_autofree char *path = record_path(private_path, id);

	return access(path, F_OK) == 0;
}

static bool is_own_and_idle(guint32 id, const void *private_path)
{
	BOX_AUTO_FD int record = open_record(private_path, id, 0);

	return record >= 0 && !tightest_cap(record, MIB_LOCKS);
}

static bool find_limits(const struct box_project *project, gint64 *bytes, gint64 *entries)
{
	BOX_AUTO_FD int onlooker = open_record(project->private_path, project->id, 0);

	*bytes = tightest_cap(onlooker, MIB_LOCKS) << 20;
	*entries = tightest_cap(onlooker, ENTRY_LOCKS);
	return onlooker >= 0;
}

static bool set_limits(const struct box_project *project)
{
	gint64 bytes, entries;

	return find_limits(project, &bytes, &entries) &&
	       box_project_set_limits(project->tree, project->id, bytes, entries);
}

/* False if the record has been removed meanwhile. */
static bool lock_record(const struct box_project *project, int flags)
{
	struct stat st;

	return TEMP_FAILURE_RETRY(flock(project->record, LOCK_EX | flags)) == 0 && fstat(project->record, &st) == 0 &&
	       st.st_nlink > 0;
}

bool box_project_is_in_data(const char *private_path, const char *tree)
{
	g_autofree char *parent = g_path_get_dirname(private_path), *root = realpath(parent, NULL);
	g_autofree char *path = realpath(tree, NULL);

	return root && path && box_path_beneath(path, root);
}

/* With the record locked, by one who is no holder. `tree` may be any directory on the file system. */
static void settle(const struct box_project *project)
{
	g_autofree char *path = record_path(project->private_path, project->id);
	struct box_project_state state;

	if (!box_project_get_state(project->tree, project->id, &state) ||
	    ((state.max_bytes || state.max_entries) && !set_limits(project)) ||
	    tightest_cap(project->record, MIB_LOCKS))
		return;
	json_auto_t *record = read_record(project);
	g_autofree char *tree = box_path_of(project->tree);

	if (is_top(project, record) && box_project_id_of(project->tree) == project->id &&
	    !box_project_is_in_data(project->private_path, tree))
		box_project_unmark_tree(project->tree, project->id);
	if (box_project_get_state(project->tree, project->id, &state) && state.entries == 0)
		unlink(path);
}

/* Opens the record of the project whose top the tree is, and makes one if there is none. */
static bool find_or_make(struct box_project *project, const char *shown, GError **error)
{
	g_autofree char *path = g_build_filename(project->private_path, "projects", NULL);
	BOX_AUTO_FD int place = box_open_private_directory(path, error);

	if (place < 0)
		return false;
	BOX_AUTO_FD int records = open_tree(path);

	if (TEMP_FAILURE_RETRY(flock(records, LOCK_EX)) < 0)
		return box_fail_errno(error, "cannot lock %s", path);
	project->id = box_project_id_of(project->tree);
	json_auto_t *record = read_record(project);

	if (record && is_top(project, record) &&
	    (project->record = open_record(project->private_path, project->id, 0)) >= 0)
		return true;
	if (project->id && !is_own_and_idle(project->id, project->private_path))
		return box_fail(error, BOX_BUSY, "give the sandbox a directory that is in no other project",
				"%s is already in the project %u", shown, project->id);
	project->id = box_project_unused_id(project->tree);
	if (project->id)
		project->record = open_record(project->private_path, project->id, O_CREAT | O_EXCL);
	return (project->record >= 0 && lock_record(project, 0) && write_record(project, records) &&
		box_project_mark(project->tree, project->id)) ||
	       box_fail_errno(error, "cannot make a project for %s", shown);
}

static bool become_holder(const struct box_project *project, gint64 mib, gint64 entries, GError **error)
{
	bool is_first = !tightest_cap(project->record, MIB_LOCKS);

	/* A killed holder's limits would keep files from being taken in. */
	if ((is_first && !set_limits(project)) || !lock_cap(project->record, MIB_LOCKS, mib) ||
	    !lock_cap(project->record, ENTRY_LOCKS, entries) || !lock_cap(project->record, WRITER_LOCKS, 1))
		return box_fail_errno(error, "cannot hold the project %u", project->id);
	if (is_first &&
	    !box_project_mark_tree(project->tree, project->id, is_own_and_idle, project->private_path, error))
		return false;
	return set_limits(project) || box_fail_errno(error, "cannot set the limits of the project %u", project->id);
}

struct box_project *box_project_hold(const char *private_path, const char *tree, gint64 mib, gint64 entries,
				     GError **error)
{
	if (!box_project_supported(tree, error))
		return NULL;
	g_autoptr(BoxProject) project = g_new(struct box_project, 1);

	*project = (struct box_project){ g_intern_string(private_path), .record = -1, .tree = open_tree(tree) };
	/* The last holder may be giving the id back just now. */
	do {
		box_close_fd(&project->record);
		if (!find_or_make(project, tree, error))
			return NULL;
	} while (!lock_record(project, 0) || box_project_id_of(project->tree) != project->id);
	if (!become_holder(project, mib, entries, error))
		return NULL;
	flock(project->record, LOCK_UN);
	return g_steal_pointer(&project);
}

void box_project_stand_by(const struct box_project *project)
{
	fcntl(project->record, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK, .l_start = WRITER_LOCKS });
}

void box_project_release(struct box_project *project)
{
	/* Closing would not do, since a forked child may have the descriptor too. */
	if (lock_record(project, 0) && fcntl(project->record, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK }) == 0)
		settle(project);
	flock(project->record, LOCK_UN);
	close_project(project);
	g_free(project);
}

/* ext4 refuses to move a file into a full project, unless root has CAP_SYS_RESOURCE, as in a container it may not. */
static bool add_without_limits(const struct box_project *project, int tree, GError **error)
{
	if (lock_record(project, 0) && !tightest_cap(project->record, WRITER_LOCKS))
		box_project_set_limits(project->tree, project->id, 0, 0);
	bool added = box_project_mark_tree(tree, project->id, is_own_and_idle, project->private_path, error);

	if (!set_limits(project) && added)
		added = box_fail_errno(error, "cannot set the limits of the project %u", project->id);
	flock(project->record, LOCK_UN);
	return added;
}

bool box_project_add(const struct box_project *project, const char *tree, GError **error)
{
	BOX_AUTO_FD int fd = open_tree(tree);
	struct stat st, top;

	if (fd < 0 || fstat(fd, &st) < 0 || fstat(project->tree, &top) < 0)
		return box_fail_errno(error, "cannot open %s", tree);
	if (st.st_dev != top.st_dev)
		return box_fail(error, BOX_FAILED, "keep the workspace and box.local.host_root on one file system",
				"%s is on another file system than the workspace", tree);
	return box_project_mark_tree(fd, project->id, is_own_and_idle, project->private_path, NULL) ||
	       add_without_limits(project, fd, error);
}

static bool has_right_limits(const struct box_project *project)
{
	struct box_project_state state;
	gint64 bytes, entries;

	return find_limits(project, &bytes, &entries) && box_project_state(project, &state) &&
	       state.max_bytes == bytes && state.max_entries == entries;
}

/* Setting them goes through the journal, which all who write to the file system share. */
void box_project_refresh(const struct box_project *project, bool always)
{
	if (!always && has_right_limits(project))
		return;
	if (lock_record(project, 0))
		set_limits(project);
	flock(project->record, LOCK_UN);
}

bool box_project_state(const struct box_project *project, struct box_project_state *state)
{
	return box_project_get_state(project->tree, project->id, state);
}

struct box_project *box_project_make_room(const char *private_path, const char *directory, bool however_full)
{
	g_auto(BoxOpenProject) project = { g_intern_string(private_path), .record = -1, .tree = open_tree(directory) };
	struct box_project_state state;

	project.id = box_project_id_of(project.tree);
	project.record = open_record(private_path, project.id, 0);
	if (!lock_record(&project, 0) || !box_project_state(&project, &state) || !state.max_bytes)
		return NULL;
	gint64 bytes = MAX(state.max_bytes, however_full ? state.bytes : 0);
	gint64 entries = MAX(state.max_entries, however_full ? state.entries : 0);

	if (!box_project_set_limits(project.tree, project.id, bytes + ROOM_BYTES, entries + ROOM_ENTRIES))
		return NULL;
	struct box_project *raised = g_memdup2(&project, sizeof(project));

	project.record = project.tree = -1;
	return raised;
}

/* A tree that has been moved or removed still has limits to lift, on the file system where it was. */
static int open_nearest(const json_t *record)
{
	g_autofree char *path = g_strdup(box_json_string(record, "path"));
	int fd;

	while ((fd = open_tree(*path ? path : "/")) < 0 && strrchr(path, '/'))
		*strrchr(path, '/') = '\0';
	return fd;
}

/* Where a volume is not mounted just now, the directory beneath it says nothing about its projects. */
static bool is_on_its_volume(const struct box_project *project, const json_t *record)
{
	g_autofree char *path = box_path_of(project->tree), *here = box_directory_id(path);
	const char *there = box_json_string(record, "directory");

	return box_project_id_of(project->tree) == project->id ||
	       (here && there && strncmp(here, there, strcspn(here, ":") + 1) == 0);
}

static void sweep(struct box_project *project, int lock_flags)
{
	project->record = open_record(project->private_path, project->id, 0);
	json_auto_t *record = lock_record(project, lock_flags) ? read_record(project) : NULL;

	if (record && project->tree < 0)
		project->tree = open_nearest(record);
	if (record && is_on_its_volume(project, record))
		settle(project);
}

static void sweep_at_random(const char *private_path, guint most)
{
	g_autofree char *path = g_build_filename(private_path, "projects", NULL);
	BOX_AUTO_FD int records = open_tree(path);
	g_autoptr(GPtrArray) names = box_list_directory(records);

	for (guint i = 0; names && names->len > 0 && i < most; i++) {
		g_autofree char *name = g_ptr_array_steal_index_fast(names, g_random_int_range(0, (gint32)names->len));
		g_auto(BoxOpenProject) project = { private_path, g_ascii_strtoull(name, NULL, 10), -1, -1 };

		if (is_own_and_idle(project.id, private_path))
			sweep(&project, LOCK_NB);
	}
}

void box_projects_sweep(const char *private_path)
{
	sweep_at_random(private_path, G_MAXUINT);
}

void box_projects_sweep_a_few(const char *private_path)
{
	sweep_at_random(private_path, FEW_RECORDS);
}

void box_project_sweep_at(const char *private_path, const char *directory)
{
	g_auto(BoxOpenProject) project = { private_path, .record = -1, .tree = open_tree(directory) };

	project.id = box_project_id_of(project.tree);
	if (project.id)
		sweep(&project, 0);
}
