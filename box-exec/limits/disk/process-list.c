#include "box-exec/limits/disk/process-list.h"

#include "box-exec/limits/cgroup.h"
#include "box-exec/tag.h"
#include "common/base/file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

enum {
	PROC_FILE_LIMIT = 64 << 20,
	/* Fields of /proc/PID/stat, counted from the one after the name. */
	STAT_STATE = 0,
	STAT_KERNEL_TIME = 12,
	STAT_CHILDREN_USER_TIME,
	STAT_CHILDREN_KERNEL_TIME,
	STAT_THREADS = 17,
	STAT_FIELDS,
};

static int open_process(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d", pid);

	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static GPtrArray *list_at(int process, const char *name)
{
	BOX_AUTO_FD int directory = openat(process, name, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return box_list_directory(directory);
}

static char *children_path(pid_t init)
{
	return g_strdup_printf("/proc/%d/task/%d/children", init, init);
}

bool process_list_is_possible(pid_t init)
{
	g_autofree char *path = children_path(init);

	return access(path, R_OK) == 0;
}

bool process_list_has_children(pid_t init)
{
	g_autofree char *path = children_path(init);
	BOX_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	char digit;

	return fd >= 0 && read(fd, &digit, 1) == 1;
}

static void add_children(GArray *pids, int process)
{
	g_autoptr(GPtrArray) threads = list_at(process, "task");

	for (guint i = 0; threads && i < threads->len; i++) {
		g_autofree char *path = g_build_filename("task", threads->pdata[i], "children", NULL);
		g_autoptr(GString) children = box_read_at(process, path, PROC_FILE_LIMIT);
		char *at = children ? children->str : "";

		for (pid_t pid; (pid = (pid_t)g_ascii_strtoll(at, &at, 10)) > 0;)
			g_array_append_val(pids, pid);
	}
}

static gint64 ticks_to_microseconds(const char *ticks)
{
	return g_ascii_strtoll(ticks, NULL, 10) * G_USEC_PER_SEC / sysconf(_SC_CLK_TCK);
}

/* Unlike the ticks in /proc, this shows the briefest activity. */
static gint64 own_cpu_microseconds(pid_t pid)
{
	struct timespec time = { 0 };
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) == 0)
		clock_gettime(clock, &time);
	return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

static bool read_counters(int process, pid_t pid, struct process_counters *counters)
{
	g_autoptr(GString) stat = box_read_at(process, "stat", PROC_FILE_LIMIT);
	const char *name_end = stat ? strrchr(stat->str, ')') : NULL;
	g_auto(GStrv) fields = name_end ? g_strsplit(name_end + 2, " ", STAT_FIELDS + 1) : NULL;

	if (!fields || g_strv_length(fields) < STAT_FIELDS ||
	    (*fields[STAT_STATE] == 'Z' && g_str_equal(fields[STAT_THREADS], "1")))
		return false;
	g_autoptr(GString) io = box_read_at(process, "io", PROC_FILE_LIMIT);
	gint64 children_kernel = ticks_to_microseconds(fields[STAT_CHILDREN_KERNEL_TIME]);

	counters->stored = io ? keyed_number(io->str, "write_bytes:") : 0;
	counters->sent = io ? keyed_number(io->str, "wchar:") : 0;
	counters->kernel_microseconds = ticks_to_microseconds(fields[STAT_KERNEL_TIME]) + children_kernel;
	counters->cpu_microseconds =
		own_cpu_microseconds(pid) + ticks_to_microseconds(fields[STAT_CHILDREN_USER_TIME]) + children_kernel;
	return true;
}

GArray *process_list_read(pid_t init)
{
	g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	GArray *members = g_array_new(FALSE, FALSE, sizeof(struct process_entry));

	g_array_append_val(pids, init);
	for (guint i = 0; i < pids->len; i++) {
		struct process_entry member = { .pid = g_array_index(pids, pid_t, i) };
		BOX_AUTO_FD int process = open_process(member.pid);

		if (i > 0 && read_counters(process, member.pid, &member.counters)) {
			member.tag = tag_of(member.pid);
			g_array_append_val(members, member);
		}
		add_children(pids, process);
	}
	return members;
}

/* An ordinary user cannot look in the fd directory of a process that is not dumpable, but may borrow from it. */
static bool stat_descriptor(int process, pid_t pid, const char *number, struct stat *st)
{
	g_autofree char *path = g_build_filename("fd", number, NULL);

	if (fstatat(process, path, st, 0) == 0)
		return true;
	BOX_AUTO_FD int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	BOX_AUTO_FD int copy = (int)syscall(SYS_pidfd_getfd, pidfd, (int)g_ascii_strtoll(number, NULL, 10), 0);

	return copy >= 0 && fstat(copy, st) == 0;
}

static void find_open(struct box_usage_sum *sum, pid_t pid)
{
	BOX_AUTO_FD int process = open_process(pid);
	g_autoptr(GPtrArray) numbers = list_at(process, "fdinfo");
	struct stat st;

	for (guint i = 0; numbers && i < numbers->len; i++)
		if (stat_descriptor(process, pid, numbers->pdata[i], &st) && S_ISREG(st.st_mode) && st.st_nlink == 0)
			box_usage_sum_deleted(sum, &st);
}

/* A line of `maps` is START-END MODE OFFSET MAJOR:MINOR INODE NAME. */
static void count_mapping(struct box_usage_sum *sum, int process, char *line)
{
	guint64 start = g_ascii_strtoull(line, &line, 16);
	guint64 end = g_ascii_strtoull(line + 1, &line, 16);
	guint64 offset = g_ascii_strtoull(line + strlen(" rwxp "), &line, 16);
	guint major = (guint)g_ascii_strtoull(line, &line, 16);
	guint minor = (guint)g_ascii_strtoull(line + 1, &line, 16);
	g_autofree char *path =
		g_strdup_printf("map_files/%" G_GINT64_MODIFIER "x-%" G_GINT64_MODIFIER "x", start, end);
	struct stat st;

	/* Only root may follow that link. For others, the file is taken to end where the mapping does. */
	if (fstatat(process, path, &st, 0) < 0)
		st = (struct stat){ .st_dev = makedev(major, minor),
				    .st_ino = g_ascii_strtoull(line, NULL, 10),
				    .st_blocks = (blkcnt_t)(MIN(offset + end - start, 1ULL << 44) / S_BLKSIZE) };
	if (st.st_nlink == 0)
		box_usage_sum_deleted(sum, &st);
}

static void find_mapped(struct box_usage_sum *sum, pid_t pid)
{
	BOX_AUTO_FD int process = open_process(pid);
	g_autoptr(GString) maps = box_read_at(process, "maps", PROC_FILE_LIMIT);
	char *rest = maps ? maps->str : NULL;

	for (char *line; (line = strsep(&rest, "\n"));)
		if (g_str_has_suffix(line, " (deleted)"))
			count_mapping(sum, process, line);
}

void process_list_find_deleted(struct box_usage_sum *sum, void *members)
{
	const GArray *processes = members;

	for (guint i = 0; i < processes->len; i++)
		box_usage_sum_add_root(sum, g_array_index(processes, struct process_entry, i).pid);
	/* Descriptors come first, since they give a file's true size. */
	for (guint i = 0; i < processes->len; i++)
		find_open(sum, g_array_index(processes, struct process_entry, i).pid);
	for (guint i = 0; i < processes->len; i++)
		find_mapped(sum, g_array_index(processes, struct process_entry, i).pid);
}

bool process_list_kill(const GArray *members, guint64 tag)
{
	bool found = false;

	for (guint i = 0; i < members->len; i++) {
		const struct process_entry *member = &g_array_index(members, struct process_entry, i);

		found |= member->tag == tag && kill(member->pid, SIGKILL) == 0;
	}
	return found;
}
