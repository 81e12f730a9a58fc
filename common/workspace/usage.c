#include "common/workspace/usage.h"

#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/base/walk.h"
#include "common/spec/writable-root.h"
#include "common/workspace/session-files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	ANSWER = 3,
};

struct identity {
	dev_t device;
	ino_t inode;
};

struct box_usage_sum {
	struct box_usage usage;
	GHashTable *seen; /* of every file, since one that is moved during the walk is met twice too */
	GArray *devices;
	bool has_tried_namespace;
	bool lacks_root; /* one of the trees is a writable root's, whose device is not yet known */
	int failure;     /* an errno */
};

struct answer {
	struct box_usage usage;
	gint64 failure;
};

static guint hash_identity(const void *identity)
{
	return (guint)((const struct identity *)identity)->inode;
}

static gboolean same_identity(const void *a, const void *b)
{
	const struct identity *one = a, *other = b;

	return one->device == other->device && one->inode == other->inode;
}

static bool count_once(struct box_usage_sum *sum, const struct stat *st)
{
	struct identity identity = { st->st_dev, st->st_ino };
	bool first = g_hash_table_add(sum->seen, g_memdup2(&identity, sizeof(identity)));

	if (first)
		sum->usage.bytes += st->st_blocks * S_BLKSIZE;
	return first;
}

void box_usage_sum_add_root(struct box_usage_sum *sum, pid_t process)
{
	g_autofree char *path = sum->lacks_root ? g_strdup_printf("/proc/%d/root", process) : NULL;
	struct stat st;

	if (path && stat(path, &st) == 0) {
		g_array_append_val(sum->devices, st.st_dev);
		sum->lacks_root = false;
	}
}

void box_usage_sum_deleted(struct box_usage_sum *sum, const struct stat *st)
{
	for (guint i = 0; i < sum->devices->len; i++) {
		if (g_array_index(sum->devices, dev_t, i) == st->st_dev && count_once(sum, st)) {
			sum->usage.deleted_bytes += st->st_blocks * S_BLKSIZE;
			sum->usage.entries++;
		}
	}
}

/* The path goes through the directory, so that it takes the right to search as well as to read. */
static int open_searchable(int found)
{
	return openat(found, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* A directory that has gone is passed over, and so is another user's that cannot be read. */
static int open_directory(struct box_usage_sum *sum, int parent, const char *name)
{
	BOX_AUTO_FD int found = box_open_directory(parent, name);
	int fd = found < 0 ? -1 : open_searchable(found);
	struct stat st;

	if (fd < 0 && found >= 0 && errno == EACCES && !sum->has_tried_namespace) {
		sum->has_tried_namespace = true;
		box_override_own_modes();
		fd = open_searchable(found);
	}
	if (fd < 0 && found >= 0 && errno == EACCES && fstat(found, &st) == 0) {
		g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", found);

		return chmod(path, (st.st_mode & ALLPERMS) | S_IRUSR | S_IXUSR) == 0 ? open_searchable(found) : -1;
	}
	return fd;
}

static void enter(struct box_usage_sum *sum, struct box_walk *walk)
{
	if (!box_walk_enter_fd(walk, open_directory(sum, walk->directory, walk->name)) &&
	    (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
		sum->failure = errno;
}

static void count_tree(struct box_usage_sum *sum, const char *tree)
{
	g_auto(BoxWalk) walk = { 0 };

	box_walk_start(&walk, AT_FDCWD, tree, "");
	enter(sum, &walk);
	while (box_walk_next(&walk)) {
		bool first = !walk.failure && count_once(sum, &walk.st), is_directory = S_ISDIR(walk.st.st_mode);

		sum->usage.entries += first || (!is_directory && walk.st.st_nlink > 1);
		if (first && is_directory)
			enter(sum, &walk);
	}
}

char **box_capped_trees(const struct box_spec *spec, const char *scratch)
{
	static const char *const own[] = { "tmp", "var-tmp", "home", "workspace", BOX_TOOLS_TMP, (BOX_ROOT_CHANGES) };
	const struct box_mount *home = box_spec_find_mount(spec, BOX_HOME);
	GPtrArray *trees = g_ptr_array_new();

	/* No command could make room in one that is read-only. */
	if (spec->workspace && spec->workspace_writable)
		g_ptr_array_add(trees, g_strdup(spec->workspace));
	if (home && home->writable)
		g_ptr_array_add(trees, g_strdup(home->source));
	for (size_t i = 0; scratch && i < G_N_ELEMENTS(own); i++)
		g_ptr_array_add(trees, g_build_filename(scratch, own[i], NULL));
	g_ptr_array_add(trees, NULL);
	return (char **)g_ptr_array_free(trees, FALSE);
}

static struct answer measure(char *const *trees, void (*find_deleted)(struct box_usage_sum *sum, void *user),
			     void *user)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(hash_identity, same_identity, g_free, NULL);
	g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(dev_t));
	struct box_usage_sum sum = { .seen = seen, .devices = devices };
	struct stat st;

	for (char *const *tree = trees; *tree; tree++) {
		if (stat(*tree, &st) < 0)
			continue;
		g_array_append_val(devices, st.st_dev);
		sum.lacks_root |= g_str_has_suffix(*tree, "/" BOX_ROOT_CHANGES);
	}
	if (find_deleted)
		find_deleted(&sum, user);
	for (char *const *tree = trees; *tree; tree++)
		count_tree(&sum, *tree);
	return (struct answer){ sum.usage, sum.failure };
}

bool box_usage_scan_start(struct box_usage_scan *scan, char *const *trees,
			  void (*find_deleted)(struct box_usage_sum *sum, void *user), void *user)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;
	BOX_AUTO_FD int ours = ends[0];
	BOX_AUTO_FD int theirs = ends[1];
	pid_t child = fork();

	if (child == 0) {
		g_auto(BoxRights) rights = { 0 };

		/* Root may be acting as a workspace's owner, who cannot read everything. */
		box_act_as_self(&rights);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		/* The parent's sockets and locks must close when it closes them. */
		dup2(theirs, ANSWER);
		syscall(SYS_close_range, ANSWER + 1, ~0U, 0);
		struct answer answer = measure(trees, find_deleted, user);

		_exit(!box_write_all(ANSWER, &answer, sizeof(answer)));
	}
	if (child > 0)
		*scan = (struct box_usage_scan){ .child = child, .answer = g_steal_fd(&ours) };
	return child > 0;
}

bool box_usage_scan_finish(struct box_usage_scan *scan, struct box_usage *usage)
{
	struct answer answer;
	struct rusage cost = { 0 };
	bool whole = TEMP_FAILURE_RETRY(read(scan->answer, &answer, sizeof(answer))) == sizeof(answer);

	TEMP_FAILURE_RETRY(wait4(scan->child, NULL, 0, &cost));
	box_close_fd(&scan->answer);
	scan->child = 0;
	scan->cpu_microseconds = (cost.ru_utime.tv_sec + cost.ru_stime.tv_sec) * G_USEC_PER_SEC +
				 cost.ru_utime.tv_usec + cost.ru_stime.tv_usec;
	errno = whole ? (int)answer.failure : EINTR;
	if (errno == 0)
		*usage = answer.usage;
	return errno == 0;
}

void box_usage_scan_cancel(struct box_usage_scan *scan)
{
	if (scan->child > 0) {
		kill(scan->child, SIGKILL);
		box_usage_scan_finish(scan, &(struct box_usage){ 0 });
	}
}
