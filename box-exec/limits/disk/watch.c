#include "box-exec/limits/disk/watch.h"

#include "box-exec/limits/disk/activity.h"

#include <glib-unix.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <time.h>

enum {
	SHORTEST_PAUSE_MS = 10,
	USUAL_PAUSE_MS = 100,
	LONGEST_PAUSE_MS = 500,
	FASTEST_BYTES_PER_MS = 4 << 20,
	FASTEST_ENTRIES_PER_MS = 200,
	/* Unless the sandbox is seen writing, samples and walks each rest for this many times their cost. */
	REST_FACTOR = 60,
	SUSPECT_REST_FACTOR = 4,
	SHORTEST_REST_US = 250000,
	CHEAP_WALK_US = 20000,
	/* Files grow a little by themselves, as the kernel writes them out and their block maps with them. */
	SETTLING_BYTES = 64 << 10,
};

struct fullness {
	gint64 bytes, inodes;
};

struct disk_watch {
	const struct disk_handlers *handlers;
	char **trees;
	pid_t init; /* 0 where the sandbox's processes are out of sight */
	struct rlimit file_size;
	bool busy, frozen;
	guint timer;

	struct box_usage cap, usage;
	struct box_usage ceiling; /* the cap or, over it, the least that has been used since the last overrun */
	gint64 claimed, claimed_before_walk; /* by allocations that the last walk may have missed */

	GArray *members;
	struct fullness fullness;
	struct activity *activity, *next_activity; /* since the start of the last walk, and of the one under way */

	struct box_usage_scan scan;
	guint survey_source;
	guint64 walks, wanted_walk;
	gint64 walked_at, walk_cost;

	GArray *doomed; /* tags */
	bool excused;   /* the walk under way may find what the doomed wrote before they died */
};

static struct fullness read_fullness(char *const *trees)
{
	struct fullness fullness = { 0 };
	struct statvfs fs, last = { 0 };

	/* Trees on one file system are next to each other. */
	for (; *trees; trees++) {
		if (statvfs(*trees, &fs) < 0 || (fs.f_fsid == last.f_fsid && fs.f_blocks == last.f_blocks))
			continue;
		fullness.bytes += (gint64)((fs.f_blocks - fs.f_bfree) * fs.f_frsize);
		fullness.inodes += (gint64)(fs.f_files - fs.f_ffree);
		last = fs;
	}
	return fullness;
}

/* Returns whether there were any. */
static bool kill_doomed(const struct disk_watch *watch)
{
	bool found = false;

	for (guint i = 0; i < watch->doomed->len; i++)
		found |= process_list_kill(watch->members, g_array_index(watch->doomed, guint64, i));
	return found;
}

static void sample(struct disk_watch *watch)
{
	g_autoptr(GArray) before = watch->members;
	struct fullness now = read_fullness(watch->trees);
	struct activity *activities[] = { watch->activity, watch->next_activity };

	watch->members = watch->init ? process_list_read(watch->init) : g_array_ref(before);
	/* A listing can miss a process that is just changing parents, so it takes two to call the sandbox empty. */
	if (watch->init && watch->members->len == 0) {
		g_array_unref(watch->members);
		watch->members = process_list_read(watch->init);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(activities) && activities[i]; i++) {
		activities[i]->bytes += MAX(now.bytes - watch->fullness.bytes, 0);
		activities[i]->inodes += MAX(now.inodes - watch->fullness.inodes, 0);
		activity_add(activities[i], before, watch->members);
	}
	watch->fullness = now;
}

static gint64 spare_bytes(const struct disk_watch *watch)
{
	return MAX(watch->ceiling.bytes - watch->usage.bytes, 0);
}

static gint64 spare_entries(const struct disk_watch *watch)
{
	return MAX(watch->ceiling.entries - watch->usage.entries, 0);
}

static bool file_systems_grew_enough(const struct disk_watch *watch)
{
	return watch->activity->bytes > spare_bytes(watch) || watch->activity->inodes > spare_entries(watch);
}

static gint64 since_last_walk(const struct disk_watch *watch)
{
	return g_get_monotonic_time() - watch->walked_at;
}

/*
 * Anyone may be filling the file system, so that alone earns a walk only now and then. So does any activity, since
 * another's deleting can hide the sandbox's growth, and a hard link takes neither a block nor an inode.
 */
static bool walk_is_due(const struct disk_watch *watch)
{
	const struct process_counters *done = &watch->activity->total;
	gint64 rest = since_last_walk(watch), cost = watch->walk_cost;
	bool grew = file_systems_grew_enough(watch);
	bool wrote = done->stored > spare_bytes(watch);

	if (watch->doomed->len > 0 || (wrote && grew))
		return true;
	/* It may be rewriting files, or writing in a way that is not counted as stored. */
	if (wrote || (grew && (MIN(done->sent, watch->activity->bytes) > spare_bytes(watch) ||
			       done->kernel_microseconds > cost)))
		return rest > SUSPECT_REST_FACTOR * cost;
	if (watch->init && done->cpu_microseconds == 0)
		return false;
	return rest > REST_FACTOR * cost && (grew || rest > SHORTEST_REST_US);
}

static gboolean on_answer(int fd, GIOCondition condition, void *user);

static void start_walk(struct disk_watch *watch)
{
	if (watch->scan.child)
		return;
	watch->excused = watch->doomed->len > 0;
	if (!kill_doomed(watch))
		g_array_set_size(watch->doomed, 0);
	if (!box_usage_scan_start(&watch->scan, watch->trees, process_list_find_deleted, watch->members)) {
		watch->handlers->failed();
		return;
	}
	watch->claimed_before_walk = watch->claimed;
	watch->next_activity = activity_new();
	watch->survey_source = g_unix_fd_add(watch->scan.answer, G_IO_IN | G_IO_HUP, on_answer, watch);
}

/*
 * A short command is over before any sample, so over the cap each one could add more. Commands therefore inherit from
 * box-init a limit of 0 on the size of files. It is the soft one, so that it can be lifted once there is room again.
 */
static void set_frozen(struct disk_watch *watch, bool frozen)
{
	if (!watch->init || frozen == watch->frozen)
		return;
	struct rlimit limit = { frozen ? 0 : watch->file_size.rlim_cur, watch->file_size.rlim_max };

	watch->frozen = prlimit(watch->init, RLIMIT_FSIZE, &limit, NULL) == 0 && frozen;
	sample(watch);
	for (guint i = 0; !frozen && i < watch->members->len; i++) {
		pid_t pid = g_array_index(watch->members, struct process_entry, i).pid;

		if (prlimit(pid, RLIMIT_FSIZE, NULL, &limit) == 0 && limit.rlim_cur == 0)
			prlimit(pid, RLIMIT_FSIZE, &(struct rlimit){ watch->file_size.rlim_cur, limit.rlim_max }, NULL);
	}
}

static void punish(struct disk_watch *watch, gint64 added_bytes)
{
	if (!watch->init) {
		watch->handlers->blamed(DISK_EVERY_TAG);
		return;
	}
	activity_blame(watch->activity, added_bytes, watch->doomed);
	bool alive = kill_doomed(watch);

	for (guint i = 0; i < watch->doomed->len; i++)
		watch->handlers->blamed(g_array_index(watch->doomed, guint64, i));
	if (!alive)
		g_array_set_size(watch->doomed, 0);
}

static void judge(struct disk_watch *watch, const struct box_usage *usage)
{
	const struct box_usage *cap = &watch->cap;
	struct box_usage *ceiling = &watch->ceiling;
	bool was_full = ceiling->bytes > cap->bytes, full = usage->bytes > cap->bytes;
	bool too_large = usage->bytes > ceiling->bytes + (was_full ? SETTLING_BYTES : 0);
	bool too_many =
		usage->entries > ceiling->entries || (was_full && full && usage->entries > watch->usage.entries);
	bool excused = watch->excused || watch->walks == 0;

	if ((too_large || too_many) && !excused)
		punish(watch, too_large ? usage->bytes - watch->usage.bytes : 0);
	ceiling->bytes = MAX(cap->bytes, too_large ? usage->bytes : MIN(ceiling->bytes, usage->bytes));
	ceiling->entries = MAX(cap->entries, usage->entries);
	watch->usage = *usage;
	set_frozen(watch, full);
}

static void keep_sampling(struct disk_watch *watch, gint64 sample_cost);

static gboolean on_answer(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *user)
{
	struct disk_watch *watch = user;
	struct box_usage usage;

	watch->survey_source = 0;
	if (!box_usage_scan_finish(&watch->scan, &usage)) {
		watch->handlers->failed();
		return G_SOURCE_REMOVE;
	}
	sample(watch);
	judge(watch, &usage);
	watch->claimed -= watch->claimed_before_walk;
	activity_free(watch->activity);
	watch->activity = g_steal_pointer(&watch->next_activity);
	watch->walked_at = g_get_monotonic_time();
	watch->walk_cost = watch->scan.cpu_microseconds;
	if (++watch->walks < watch->wanted_walk)
		start_walk(watch);
	watch->handlers->measured(watch->walks);
	g_clear_handle_id(&watch->timer, g_source_remove);
	keep_sampling(watch, 0);
	return G_SOURCE_REMOVE;
}

static gint64 own_cpu_microseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

static bool has_work(const struct disk_watch *watch)
{
	return watch->busy || watch->members->len > 0 || watch->doomed->len > 0;
}

static gboolean on_timer(void *user)
{
	struct disk_watch *watch = user;
	gint64 start = own_cpu_microseconds();

	watch->timer = 0;
	sample(watch);
	gint64 cost = own_cpu_microseconds() - start;

	/* What the last background job left is measured before the watch sleeps. */
	if (walk_is_due(watch) || !has_work(watch))
		start_walk(watch);
	keep_sampling(watch, cost);
	return G_SOURCE_REMOVE;
}

static void keep_sampling(struct disk_watch *watch, gint64 sample_cost)
{
	if (watch->timer || !has_work(watch))
		return;
	const struct activity *activity = watch->activity;
	gint64 until_full = MIN((spare_bytes(watch) - activity->total.stored) / FASTEST_BYTES_PER_MS,
				spare_entries(watch) / FASTEST_ENTRIES_PER_MS);
	bool writing = activity->total.stored > spare_bytes(watch) / 8;
	gint64 rest = writing ? 0 : REST_FACTOR * sample_cost / 1000;
	gint64 pause = MAX(CLAMP(until_full, SHORTEST_PAUSE_MS, USUAL_PAUSE_MS), MIN(rest, LONGEST_PAUSE_MS));

	watch->timer = g_timeout_add((guint)pause, on_timer, watch);
}

void disk_watch_set_busy(struct disk_watch *watch, bool busy)
{
	bool was_busy = watch->busy;

	watch->busy = busy;
	if (was_busy && !busy)
		sample(watch);
	if (has_work(watch))
		keep_sampling(watch, 0);
	else
		g_clear_handle_id(&watch->timer, g_source_remove);
}

static bool last_walk_will_do(const struct disk_watch *watch)
{
	const struct box_usage *usage = &watch->usage;

	return usage->bytes <= watch->cap.bytes && usage->entries <= watch->cap.entries && usage->deleted_bytes == 0 &&
	       !file_systems_grew_enough(watch) && watch->activity->total.stored <= spare_bytes(watch) &&
	       since_last_walk(watch) < REST_FACTOR * watch->walk_cost;
}

static guint64 force_walk(struct disk_watch *watch)
{
	watch->wanted_walk = watch->walks + (watch->scan.child ? 2 : 1);
	start_walk(watch);
	return watch->wanted_walk;
}

/* In a large workspace, commands in quick succession do not each wait for a walk, unless the cap is in reach. */
static guint64 request_walk(struct disk_watch *watch)
{
	sample(watch);
	if (watch->walk_cost > CHEAP_WALK_US && !watch->scan.child && last_walk_will_do(watch))
		return 0;
	return force_walk(watch);
}

static gint64 unclaimed_bytes(const struct disk_watch *watch)
{
	return MAX(watch->cap.bytes - watch->usage.bytes - watch->claimed, 0);
}

/* Only a new walk may refuse, since the command may just have made room. */
guint64 disk_watch_before_claim(struct disk_watch *watch, gint64 bytes)
{
	sample(watch);
	gint64 growth = MAX(watch->activity->bytes, watch->activity->total.stored);

	return bytes <= unclaimed_bytes(watch) - growth ? 0 : force_walk(watch);
}

gint64 disk_watch_claim(struct disk_watch *watch, gint64 bytes)
{
	gint64 room = unclaimed_bytes(watch);

	if (bytes <= room)
		watch->claimed += bytes;
	return room;
}

guint64 disk_watch_before_command(struct disk_watch *watch)
{
	return request_walk(watch);
}

guint64 disk_watch_after_command(struct disk_watch *watch, guint64 tag)
{
	if (watch->next_activity)
		activity_note_exit(watch->next_activity, tag);
	guint64 walk = request_walk(watch);

	if (walk)
		activity_note_exit(watch->activity, tag);
	return walk;
}

bool disk_watch_is_frozen(const struct disk_watch *watch)
{
	return watch->frozen;
}

void disk_watch_describe(const struct disk_watch *watch, json_t *description)
{
	json_t *limits = json_object_get(description, "limits");

	/* The backend has its own cap, or has said that it cannot hold one. */
	if (json_object_get(limits, "disk"))
		return;
	json_object_set_new(limits, "disk", json_string(watch->init ? "watchdog" : "none"));
	if (watch->init)
		return;
	json_array_append_new(json_object_get(description, "unenforced"), json_string("disk"));
	json_array_append_new(
		json_object_get(description, "warnings"),
		json_pack("{ss ss}", "problem",
			  "the disk cap sees only this machine's files, and none of the sandbox's processes", "fix",
			  "use the native or nsjail backend, on a kernel with CONFIG_PROC_CHILDREN"));
}

json_t *disk_watch_usage(const struct disk_watch *watch)
{
	return json_pack("{sI sI sI}", "bytes", (json_int_t)watch->usage.bytes, "entries",
			 (json_int_t)watch->usage.entries, "deleted_bytes", (json_int_t)watch->usage.deleted_bytes);
}

struct disk_watch *disk_watch_new(const struct sandbox *sandbox, const struct disk_handlers *handlers)
{
	struct disk_watch *watch = g_new0(struct disk_watch, 1);
	pid_t init = sandbox->init;

	watch->handlers = handlers;
	watch->trees = box_capped_trees(sandbox->spec, sandbox->scratch_path);
	if (init && process_list_is_possible(init) && prlimit(init, RLIMIT_FSIZE, NULL, &watch->file_size) == 0)
		watch->init = init;
	watch->cap =
		(struct box_usage){ .bytes = sandbox->spec->disk_mb << 20, .entries = sandbox->spec->disk_entries };
	watch->ceiling = watch->cap;
	watch->members = g_array_new(FALSE, FALSE, sizeof(struct process_entry));
	watch->doomed = g_array_new(FALSE, FALSE, sizeof(guint64));
	watch->activity = activity_new();
	return watch;
}

void disk_watch_free(struct disk_watch *watch)
{
	g_clear_handle_id(&watch->timer, g_source_remove);
	g_clear_handle_id(&watch->survey_source, g_source_remove);
	box_usage_scan_cancel(&watch->scan);
	g_clear_pointer(&watch->next_activity, activity_free);
	activity_free(watch->activity);
	g_array_unref(watch->members);
	g_array_unref(watch->doomed);
	g_strfreev(watch->trees);
	g_free(watch);
}
