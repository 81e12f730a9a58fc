#include "box-exec/limits/limits.h"

#include "box-exec/limits/cgroup.h"
#include "box-exec/limits/record.h"
#include "box-exec/limits/watchdog.h"
#include "common/base/file.h"
#include "common/base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	CPU_PERIOD_US = 100000, /* the kernel's default */
	SHORTEST_QUOTA_US = 1000,
	MOST_TASKS = 4 << 20, /* pids.max refuses more */
	REMOVAL_TRIES = 100,
};

/* One of the sandbox's cgroups. Controllers that share a hierarchy share it. */
struct group {
	int version;
	char *path;
	int directory; /* -1 until it is made */
	int tasks;     /* v1: for the sandbox to join by */
};

struct limits {
	gint64 values[RESOURCES];
	struct group groups[RESOURCES];
	int group_count;
	struct group *holder[RESOURCES]; /* NULL where no cgroup holds the limit; then `cause` says why */
	char *cause[RESOURCES];
	bool unified_host;
	int events[RESOURCES]; /* the files that count hits */
	struct watchdog *watchdog;
};

/* Choosing the cgroups */

G_GNUC_PRINTF(3, 4) static void give_up(struct limits *limits, enum resource resource, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	limits->cause[resource] = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	limits->holder[resource] = NULL;
}

static struct group *group_beneath(struct limits *limits, int version, const char *parent, const char *id)
{
	g_autofree char *path = g_strconcat(parent, "/" CGROUP_PREFIX, id, NULL);

	for (int i = 0; i < limits->group_count; i++)
		if (g_str_equal(limits->groups[i].path, path))
			return &limits->groups[i];
	limits->groups[limits->group_count] = (struct group){ version, g_steal_pointer(&path), -1, -1 };
	return &limits->groups[limits->group_count++];
}

static void choose_unified(struct limits *limits, const struct cgroup own[RESOURCES], const struct cgroup *unified,
			   const char *id)
{
	g_autoptr(GError) cause = NULL;
	bool enabled[RESOURCES] = { 0 };
	g_autofree char *parent = unified_parent(unified, id, limits->values, enabled, &cause);

	for (int r = 0; r < RESOURCES; r++) {
		if (own[r].version != 2)
			continue;
		if (!parent)
			give_up(limits, r, "%s", cause->message);
		else if (!enabled[r])
			give_up(limits, r, "the %s controller cannot be enabled in %s", controller_names[r], parent);
		else
			limits->holder[r] = group_beneath(limits, 2, parent, id);
	}
}

static void choose_groups(struct limits *limits, const char *id)
{
	struct cgroup own[RESOURCES] = { 0 };
	const struct cgroup *unified = NULL;

	cgroup_find_own(own);
	limits->unified_host = own[MEMORY].version == 2;
	for (int r = 0; r < RESOURCES; r++) {
		if (!own[r].path)
			give_up(limits, r, "no mounted cgroup hierarchy shows this process");
		else if (own[r].version == 2)
			unified = &own[r];
		else if (faccessat(AT_FDCWD, own[r].path, W_OK, AT_EACCESS) < 0)
			give_up(limits, r, "cannot write the cgroup %s: %s", own[r].path, g_strerror(errno));
		else
			limits->holder[r] = group_beneath(limits, 1, own[r].path, id);
	}
	if (unified)
		choose_unified(limits, own, unified, id);
	for (int r = 0; r < RESOURCES; r++)
		g_free(own[r].path);
}

/* Making them */

static bool note_groups(const struct limits *limits, int record, GError **error)
{
	json_auto_t *paths = json_array();

	for (int i = 0; i < limits->group_count; i++)
		json_array_append_new(paths, box_json_text(limits->groups[i].path));
	return limits->group_count == 0 || record_write(record, paths, error);
}

static bool make_group(struct limits *limits, struct group *group, GError **error)
{
	if (mkdir(group->path, 0755) < 0) {
		const char *cause = g_strerror(errno);

		for (int r = 0; r < RESOURCES; r++)
			if (limits->holder[r] == group)
				give_up(limits, r, "cannot make the cgroup %s: %s", group->path, cause);
		g_clear_pointer(&group->path, g_free);
		return true;
	}
	group->directory = open(group->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (group->directory >= 0 && group->version == 1)
		group->tasks = openat(group->directory, "tasks", O_WRONLY | O_CLOEXEC);
	if (group->directory < 0 || (group->version == 1 && group->tasks < 0))
		return box_fail_errno(error, "cannot open the cgroup %s", group->path);
	return true;
}

static bool write_number(const struct group *group, const char *name, gint64 value)
{
	char text[24];

	g_snprintf(text, sizeof(text), "%" G_GINT64_FORMAT, value);
	return box_write_at(group->directory, name, text);
}

static bool open_events(struct limits *limits, enum resource resource, const char *name)
{
	limits->events[resource] = openat(limits->holder[resource]->directory, name, O_RDONLY | O_CLOEXEC);
	return limits->events[resource] >= 0;
}

static guint64 read_event(const struct limits *limits, enum resource resource, const char *key)
{
	char text[512];
	ssize_t length = pread(limits->events[resource], text, sizeof(text) - 1, 0);

	text[MAX(length, 0)] = '\0';
	return MAX(keyed_number(text, key), 0);
}

/* The files about swap are missing where the kernel does not account for it. */
static bool set_memory(struct limits *limits, const struct group *group)
{
	gint64 bytes = limits->values[MEMORY];

	if (group->version == 2)
		return write_number(group, "memory.max", bytes) &&
		       (write_number(group, "memory.swap.max", 0) || errno == ENOENT) &&
		       open_events(limits, MEMORY, "memory.events");
	if (!write_number(group, "memory.limit_in_bytes", bytes) || !open_events(limits, MEMORY, "memory.oom_control"))
		return false;
	/* A disabled OOM killer is inherited, and would leave a command at the limit hanging. */
	if (read_event(limits, MEMORY, "oom_kill_disable ") && !write_number(group, "memory.oom_control", 0))
		return false;
	return write_number(group, "memory.memsw.limit_in_bytes", bytes) ||
	       (errno == ENOENT && write_number(group, "memory.swappiness", 0));
}

static bool write_quota(const struct group *group, gint64 per_second)
{
	bool tiny = per_second < (gint64)SHORTEST_QUOTA_US * (G_USEC_PER_SEC / CPU_PERIOD_US);
	gint64 period = tiny ? G_USEC_PER_SEC : CPU_PERIOD_US;
	gint64 quota = MAX(per_second / (G_USEC_PER_SEC / period), SHORTEST_QUOTA_US);
	char text[48];

	if (group->version == 2) {
		g_snprintf(text, sizeof(text), "%" G_GINT64_FORMAT " %" G_GINT64_FORMAT, quota, period);
		return box_write_at(group->directory, "cpu.max", text);
	}
	if (tiny && !write_number(group, "cpu.cfs_period_us", period))
		return false;
	/* v1 refuses a quota above an ancestor's, which then holds the sandbox more tightly than was asked. */
	return write_number(group, "cpu.cfs_quota_us", quota) || errno == EINVAL;
}

static bool set_cpu(struct limits *limits, const struct group *group)
{
	if (write_quota(group, limits->values[CPU]))
		return true;
	if (errno != ENOENT)
		return false;
	give_up(limits, CPU, "the kernel was built without CONFIG_CFS_BANDWIDTH");
	return true;
}

static bool set_pids(struct limits *limits, const struct group *group)
{
	return write_number(group, "pids.max", limits->values[PIDS]) && open_events(limits, PIDS, "pids.events");
}

static bool make_groups(struct limits *limits, int version, GError **error)
{
	static bool (*const set[RESOURCES])(struct limits *, const struct group *) = { set_memory, set_cpu, set_pids };

	for (int i = 0; i < limits->group_count; i++)
		if (limits->groups[i].version == version && !make_group(limits, &limits->groups[i], error))
			return false;
	for (int r = 0; r < RESOURCES; r++) {
		const struct group *group = limits->holder[r];

		if (group && group->version == version && !set[r](limits, group))
			return box_fail_errno(error, "cannot set the %s limit in %s", controller_names[r], group->path);
	}
	return true;
}

/* A quota of CPU time does not hold a real-time process, and cgroup v1 may refuse one. The sandbox inherits this. */
static bool forgo_real_time(GError **error)
{
	int policy = sched_getscheduler(0);

	if (setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 0 }) < 0 ||
	    ((policy == SCHED_FIFO || policy == SCHED_RR) &&
	     sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 }) < 0))
		return box_fail_errno(error, "cannot give up real-time scheduling");
	return true;
}

struct limits *limits_new(const struct box_spec *spec, const char *id, int record, GError **error)
{
	struct limits *limits = g_new0(struct limits, 1);

	limits->values[MEMORY] = MIN(spec->memory_mb, NO_LIMIT >> 20) << 20;
	limits->values[CPU] = (gint64)(MIN(spec->cpus, 1e6) * G_USEC_PER_SEC + 0.5);
	limits->values[PIDS] = MIN(spec->pids, MOST_TASKS);
	for (int r = 0; r < RESOURCES; r++)
		limits->events[r] = -1;
	choose_groups(limits, id);
	if (forgo_real_time(error) && note_groups(limits, record, error) && make_groups(limits, 2, error))
		return limits;
	limits_free(limits);
	return NULL;
}

/* Running under them */

int limits_cgroup_fd(const struct limits *limits)
{
	for (int i = 0; i < limits->group_count; i++)
		if (limits->groups[i].version == 2)
			return limits->groups[i].directory;
	return -1;
}

/* The kernel counts against this for each user namespace apart, so the user's other processes take none of it. */
static bool limit_tasks(pid_t pid, gint64 tasks)
{
	struct rlimit limit;

	if (prlimit(pid, RLIMIT_NPROC, NULL, &limit) < 0)
		return false;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, (rlim_t)tasks);
	return prlimit(pid, RLIMIT_NPROC, &limit, NULL) == 0;
}

static bool set_stand_ins(const struct limits *limits, pid_t pid, GError **error)
{
	return limits->holder[PIDS] || limit_tasks(pid, limits->values[PIDS]) ||
	       box_fail_errno(error, "cannot limit the number of processes");
}

bool limits_admit(struct limits *limits, pid_t init, GArray *entrances, GError **error)
{
	if (!make_groups(limits, 1, error))
		return false;
	for (int i = 0; i < limits->group_count; i++)
		if (limits->groups[i].tasks >= 0)
			g_array_append_val(entrances, limits->groups[i].tasks);
	return set_stand_ins(limits, init, error);
}

bool limits_enter(const GArray *entrances, GError **error)
{
	/* Moving just the calling thread spares the kernel's global lock, which costs cgroup.procs milliseconds. */
	for (guint i = 0; i < entrances->len; i++)
		if (!box_write_all(g_array_index(entrances, int, i), "0", 1))
			return box_fail_errno(error, "cannot join the sandbox's cgroups");
	return true;
}

bool limits_impose(struct limits *limits, pid_t init, GError **error)
{
	if (!make_groups(limits, 1, error))
		return false;
	for (int i = 0; i < limits->group_count; i++) {
		const struct group *group = &limits->groups[i];

		if (group->directory >= 0 && !write_number(group, "cgroup.procs", init))
			return box_fail_errno(error, "cannot move the sandbox into the cgroup %s", group->path);
	}
	return set_stand_ins(limits, init, error);
}

bool limits_watch(struct limits *limits, pid_t init, GError **error)
{
	if (limits->holder[MEMORY] && limits->holder[PIDS])
		return true;
	limits->watchdog = watchdog_new(init, limits->holder[MEMORY] ? 0 : limits->values[MEMORY],
					limits->holder[PIDS] ? 0 : limits->values[PIDS], error);
	return limits->watchdog != NULL;
}

void limits_set_busy(struct limits *limits, bool busy)
{
	if (limits->watchdog)
		watchdog_set_busy(limits->watchdog, busy);
}

struct limit_hits limits_count_hits(struct limits *limits)
{
	struct limit_hits hits = { 0 };

	if (limits->watchdog)
		hits = watchdog_count_hits(limits->watchdog);
	if (limits->holder[MEMORY])
		hits.memory = read_event(limits, MEMORY, "oom_kill ");
	if (limits->holder[PIDS])
		hits.pids = read_event(limits, PIDS, "max ");
	return hits;
}

/* Saying what holds */

static const struct {
	const char *name, *without_cgroup, *list, *consequence;
} reports[RESOURCES] = {
	[MEMORY] = { "memory", "watchdog", "stand_ins", "memory is held by a watchdog" },
	[CPU] = { "cpus", "none", "unenforced", "CPU time is not limited" },
	[PIDS] = { "pids", "rlimit", "stand_ins", "processes are held by RLIMIT_NPROC" },
};

static const char *fix_for(const struct limits *limits)
{
	if (!limits->unified_host)
		return "run box as root with /sys/fs/cgroup writable, or start it in memory, cpu and pids cgroups that "
		       "this user owns";
	if (limits->holder[MEMORY] || limits->holder[CPU] || limits->holder[PIDS])
		return "delegate every controller: set `Delegate=cpu memory pids` on box's service, or for a login on "
		       "user@.service (`systemctl edit user@.service`), and start it again";
	return "run box from a systemd login or in a service with `Delegate=yes`; in a container, mount /sys/fs/cgroup "
	       "writable";
}

/* One warning, which gives the first cause: the others are nearly always the same. */
static json_t *warning_for(const struct limits *limits)
{
	g_autoptr(GString) problem = g_string_new(NULL);
	const char *cause = NULL;

	for (int r = 0; r < RESOURCES; r++) {
		if (limits->holder[r])
			continue;
		g_string_append_printf(problem, "%s%s", cause ? ", " : "", reports[r].consequence);
		cause = cause ? cause : limits->cause[r];
	}
	if (!cause)
		return NULL;
	g_string_append_printf(problem, " (%s)", cause);
	return json_pack("{s:o, s:s}", "problem", box_json_text(problem->str), "fix", fix_for(limits));
}

void limits_describe(const struct limits *limits, json_t *description)
{
	json_t *warning = warning_for(limits);

	for (int r = 0; r < RESOURCES; r++) {
		const char *means = reports[r].without_cgroup;

		if (limits->holder[r])
			means = limits->holder[r]->version == 2 ? "cgroup v2" : "cgroup v1";
		else
			json_array_append_new(json_object_get(description, reports[r].list),
					      json_string(reports[r].name));
		json_object_set_new(json_object_get(description, "limits"), reports[r].name, json_string(means));
	}
	if (warning)
		json_array_append_new(json_object_get(description, "warnings"), warning);
}

/* Removing them */

static void remove_group(struct group *group)
{
	box_close_fd(&group->tasks);
	box_close_fd(&group->directory);
	/* A process that has been reaped may take a moment more to leave its cgroup. */
	for (gulong try = 1; group->path && rmdir(group->path) < 0 && errno == EBUSY && try < REMOVAL_TRIES; try++)
		g_usleep(try * 50);
	g_free(group->path);
}

void limits_free(struct limits *limits)
{
	if (!limits)
		return;
	g_clear_pointer(&limits->watchdog, watchdog_free);
	for (int r = 0; r < RESOURCES; r++) {
		box_close_fd(&limits->events[r]);
		g_free(limits->cause[r]);
	}
	for (int i = 0; i < limits->group_count; i++)
		remove_group(&limits->groups[i]);
	g_free(limits);
}
