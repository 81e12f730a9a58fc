#include "box-exec/limits/watchdog.h"

#include "box-exec/limits/cgroup.h"
#include "common/base/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
	SHORTEST_PAUSE_MS = 10,
	LONGEST_PAUSE_MS = 100,
	FASTEST_GROWTH_PER_MS = 4 << 20, /* about what page faults can hand one process */
	STATUS_LIMIT = 1 << 20,
};

/* Where the sandbox has a tmpfs of its own. /tmp and the workspace are the host's, whatever they are stored on. */
static const char *const tmpfs_places[] = { ".", "dev", "dev/shm" };

struct watchdog {
	int proc;
	int tmpfs[G_N_ELEMENTS(tmpfs_places)];
	gint64 memory_limit, task_limit;
	bool busy, tasks_full;
	guint timer;
	struct limit_hits hits;
};

struct usage {
	gint64 private_bytes, shared_bytes, tasks;
};

struct sample {
	struct usage total;
	gint64 largest_bytes;
	char largest[16]; /* a process id inside the sandbox */
};

static gint64 bytes_at(const GString *text, const char *key)
{
	return MAX(keyed_number(text->str, key), 0) * 1024;
}

static GString *read_about(int proc, const char *task, const char *name)
{
	g_autofree char *path = g_build_filename(task, name, NULL);

	return box_read_at(proc, path, STATUS_LIMIT);
}

/*
 * `status` is cheap, but counts a page once for each process that shares it. `smaps_rollup` divides such pages fairly,
 * and walks the page tables to do so. Returns false if the task has no memory to show.
 */
static bool measure_task(int proc, const char *task, bool exact, struct usage *usage)
{
	/* In this order, or a task that exits between the two would be charged in full for all that it shared. */
	g_autoptr(GString) shares = exact ? read_about(proc, task, "smaps_rollup") : NULL;
	g_autoptr(GString) status = read_about(proc, task, "status");

	if (!status)
		return false;
	usage->tasks = MAX(keyed_number(status->str, "Threads:"), 1);
	if (keyed_number(status->str, "RssAnon:") < 0)
		return false;
	usage->private_bytes = bytes_at(status, "VmPTE:");
	if (shares && keyed_number(shares->str, "Pss_Anon:") >= 0) {
		usage->private_bytes += bytes_at(shares, "Pss_Anon:") + bytes_at(shares, "SwapPss:");
		usage->shared_bytes = bytes_at(shares, "Pss_Shmem:");
	} else {
		usage->private_bytes += bytes_at(status, "RssAnon:") + bytes_at(status, "VmSwap:");
		usage->shared_bytes = bytes_at(status, "RssShmem:");
	}
	return true;
}

static struct usage measure_process(int proc, const char *pid, bool exact)
{
	struct usage usage = { 0 };

	if (measure_task(proc, pid, exact, &usage) || usage.tasks < 2)
		return usage;
	/* The main thread has exited, and only the others show the memory. */
	g_autofree char *path = g_build_filename(pid, "task", NULL);
	BOX_AUTO_FD int tasks = openat(proc, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_autoptr(GPtrArray) threads = box_list_directory(tasks);

	for (guint i = 0; threads && i < threads->len; i++)
		if (measure_task(tasks, threads->pdata[i], exact, &usage))
			break;
	return usage;
}

/* Of every process but box-init. */
static struct sample take_sample(const struct watchdog *watchdog, bool exact)
{
	g_autoptr(GPtrArray) names = box_list_directory(watchdog->proc);
	struct sample sample = { 0 };

	for (guint i = 0; names && i < names->len; i++) {
		const char *pid = names->pdata[i];

		if (!g_ascii_isdigit(*pid) || g_str_equal(pid, "1"))
			continue;
		struct usage usage = measure_process(watchdog->proc, pid, exact);

		sample.total.private_bytes += usage.private_bytes;
		sample.total.shared_bytes += usage.shared_bytes;
		sample.total.tasks += usage.tasks;
		if (usage.private_bytes + usage.shared_bytes > sample.largest_bytes) {
			sample.largest_bytes = usage.private_bytes + usage.shared_bytes;
			g_strlcpy(sample.largest, pid, sizeof(sample.largest));
		}
	}
	return sample;
}

static gint64 memory_in_use(const struct watchdog *watchdog, const struct sample *sample)
{
	gint64 files = 0;
	struct statfs fs;

	for (size_t i = 0; i < G_N_ELEMENTS(watchdog->tmpfs); i++)
		if (watchdog->tmpfs[i] >= 0 && fstatfs(watchdog->tmpfs[i], &fs) == 0)
			files += (gint64)(fs.f_blocks - fs.f_bfree) * fs.f_bsize;
	/* A mapped file in /dev/shm is in both figures, and must not count twice. */
	return sample->total.private_bytes + MAX(sample->total.shared_bytes, files);
}

/* A directory in /proc serves as a pidfd, so the id never has to be translated to the keeper's namespace. */
static bool kill_process(int proc, const char *pid)
{
	BOX_AUTO_FD int process = openat(proc, pid, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return process >= 0 && syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0) == 0;
}

/* Returns how many bytes the sandbox has to spare. */
static gint64 hold_memory(struct watchdog *watchdog, const struct sample *estimate)
{
	gint64 spare = watchdog->memory_limit - memory_in_use(watchdog, estimate);

	if (spare >= 0)
		return spare;
	struct sample exact = take_sample(watchdog, true);

	spare = watchdog->memory_limit - memory_in_use(watchdog, &exact);
	if (spare < 0 && kill_process(watchdog->proc, exact.largest))
		watchdog->hits.memory++;
	return spare;
}

/*
 * The kernel keeps no count of the forks that RLIMIT_NPROC refuses, so a hit is the sandbox filling up. It counts
 * again only after there was room to spare, or every command that took the last place would be blamed.
 */
static void note_tasks(struct watchdog *watchdog, const struct sample *sample, int just_ended)
{
	gint64 room = watchdog->task_limit - 1 - sample->total.tasks;

	if (room > 1) {
		watchdog->tasks_full = false;
	} else if (room <= just_ended && !watchdog->tasks_full) {
		watchdog->tasks_full = true;
		watchdog->hits.pids++;
	}
}

static gboolean patrol(void *data);

static void schedule(struct watchdog *watchdog, gint64 spare_bytes, gint64 last_patrol_ms)
{
	/* Soon enough to catch the fastest growth, without spending most of a CPU on a sandbox that is slow to measure.
	 */
	gint64 pause = MAX(spare_bytes / FASTEST_GROWTH_PER_MS, 4 * last_patrol_ms);

	watchdog->timer = g_timeout_add((guint)CLAMP(pause, SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS), patrol, watchdog);
}

static bool has_work(const struct watchdog *watchdog)
{
	return watchdog->busy || (watchdog->memory_limit && take_sample(watchdog, false).total.tasks > 0);
}

static gboolean patrol(void *data)
{
	struct watchdog *watchdog = data;
	gint64 start = g_get_monotonic_time();
	struct sample sample = take_sample(watchdog, false);
	gint64 spare = watchdog->memory_limit ? hold_memory(watchdog, &sample) : NO_LIMIT;

	if (watchdog->task_limit)
		note_tasks(watchdog, &sample, 0);
	watchdog->timer = 0;
	if (sample.total.tasks > 0 || has_work(watchdog))
		schedule(watchdog, spare, (g_get_monotonic_time() - start) / 1000);
	return G_SOURCE_REMOVE;
}

void watchdog_set_busy(struct watchdog *watchdog, bool busy)
{
	watchdog->busy = busy;
	if (!has_work(watchdog))
		g_clear_handle_id(&watchdog->timer, g_source_remove);
	else if (!watchdog->timer)
		schedule(watchdog, watchdog->memory_limit ? watchdog->memory_limit : NO_LIMIT, 0);
}

struct limit_hits watchdog_count_hits(struct watchdog *watchdog)
{
	if (watchdog->task_limit) {
		struct sample sample = take_sample(watchdog, false);

		/* A shell that cannot fork exits at once, between two patrols, and leaves all places full but its own.
		 */
		note_tasks(watchdog, &sample, 1);
	}
	return watchdog->hits;
}

static void open_tmpfs(struct watchdog *watchdog, int root)
{
	dev_t outer = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(tmpfs_places); i++) {
		BOX_AUTO_FD int fd = box_open_directory(root, tmpfs_places[i]);
		struct statfs fs;
		struct stat st;

		watchdog->tmpfs[i] = -1;
		if (fd < 0 || fstatfs(fd, &fs) < 0 || fs.f_type != TMPFS_MAGIC || fstat(fd, &st) < 0 ||
		    st.st_dev == outer)
			continue;
		outer = st.st_dev;
		watchdog->tmpfs[i] = g_steal_fd(&fd);
	}
}

/* A /proc in which the keeper finds itself lists the host's processes, and none of those may be killed. */
static bool is_foreign_proc(int proc)
{
	struct statfs fs;
	char self[16];

	return fstatfs(proc, &fs) == 0 && fs.f_type == PROC_SUPER_MAGIC &&
	       readlinkat(proc, "self", self, sizeof(self)) < 0;
}

struct watchdog *watchdog_new(pid_t init, gint64 memory_bytes, gint64 tasks, GError **error)
{
	g_autofree char *root_path = g_strdup_printf("/proc/%d/root", init);
	BOX_AUTO_FD int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	BOX_AUTO_FD int proc = root < 0 ? -1 : openat(root, "proc", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (proc < 0) {
		box_fail_errno(error, "cannot watch the sandbox's processes through %s/proc", root_path);
		return NULL;
	}
	if (!is_foreign_proc(proc)) {
		box_fail(error, BOX_FAILED, NULL, "cannot watch the sandbox's processes: it has no /proc of its own");
		return NULL;
	}
	struct watchdog *watchdog = g_new0(struct watchdog, 1);

	watchdog->proc = g_steal_fd(&proc);
	watchdog->memory_limit = memory_bytes;
	watchdog->task_limit = tasks;
	open_tmpfs(watchdog, root);
	return watchdog;
}

void watchdog_free(struct watchdog *watchdog)
{
	g_clear_handle_id(&watchdog->timer, g_source_remove);
	box_close_fd(&watchdog->proc);
	for (size_t i = 0; i < G_N_ELEMENTS(watchdog->tmpfs); i++)
		box_close_fd(&watchdog->tmpfs[i]);
	g_free(watchdog);
}
