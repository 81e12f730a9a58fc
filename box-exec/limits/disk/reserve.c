#include "box-exec/limits/disk/reserve.h"

#include "box-exec/limits/disk/activity.h"
#include "box-exec/limits/disk/volume.h"

#include <glib-unix.h>

enum {
	FIRST_PAUSE_MS = 10, /* a command that is over by then is never looked at */
	SHORTEST_PAUSE_MS = 2,
	LONGEST_QUIET_PAUSE_MS = 200,
	MEMBERS_PER_MS = 4, /* so that a long listing does not follow hard on the last */
};

struct disk_reserve {
	const struct sandbox *sandbox;
	void (*stopped)(guint64 tag, const char *why);
	pid_t init;
	bool busy;
	guint timer;
	gint64 due, quiet_pause_ms;
	GPtrArray *volumes;
	GArray *members;
	struct activity *activity; /* since every volume last had its reserve, or a writer was last stopped */

	struct box_usage_scan scan;
	struct volume *walked;
	guint survey_source;
};

/* A session can gain a mount at any time. */
static void find_volumes(struct disk_reserve *reserve)
{
	const struct box_spec *spec = reserve->sandbox->spec;
	g_auto(GStrv) trees = box_capped_trees(spec, reserve->sandbox->scratch_path);

	for (char **tree = trees; *tree; tree++)
		volumes_add_tree(reserve->volumes, *tree);
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (mount->writable)
			volumes_add_tree(reserve->volumes, mount->source);
	}
}

static void begin_activity(struct disk_reserve *reserve)
{
	activity_free(reserve->activity);
	reserve->activity = activity_new();
	for (guint i = 0; i < reserve->volumes->len; i++)
		volume_begin_activity(reserve->volumes->pdata[i]);
}

static void stop_whoever_fills(struct disk_reserve *reserve, const struct volume *volume)
{
	gint64 bytes;
	g_autofree char *why = volume_accuse(volume, &bytes);

	if (!why)
		return;
	g_autoptr(GArray) tags = g_array_new(FALSE, FALSE, sizeof(guint64));

	activity_blame(reserve->activity, bytes, tags);
	for (guint i = 0; i < tags->len; i++)
		if (process_list_kill(reserve->members, g_array_index(tags, guint64, i)))
			reserve->stopped(g_array_index(tags, guint64, i), why);
	begin_activity(reserve);
}

static gboolean on_walked(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *user)
{
	struct disk_reserve *reserve = user;
	struct box_usage usage;

	reserve->survey_source = 0;
	if (box_usage_scan_finish(&reserve->scan, &usage) && volume_take_walk(reserve->walked, &usage))
		stop_whoever_fills(reserve, reserve->walked);
	return G_SOURCE_REMOVE;
}

static void walk_if_due(struct disk_reserve *reserve, struct volume *volume)
{
	char *const *trees = reserve->survey_source ? NULL : volume_begin_walk(volume);

	if (!trees || !box_usage_scan_start(&reserve->scan, trees, process_list_find_deleted, reserve->members))
		return;
	reserve->walked = volume;
	reserve->survey_source = g_unix_fd_add(reserve->scan.answer, G_IO_IN | G_IO_HUP, on_walked, reserve);
}

/* Returns what the sandbox's processes have done since the last process list. */
static struct process_counters list_processes(struct disk_reserve *reserve)
{
	g_autoptr(GArray) before = reserve->members;
	const struct process_counters *total = &reserve->activity->total, earlier = *total;

	reserve->members = process_list_read(reserve->init);
	activity_add(reserve->activity, before, reserve->members);
	return (struct process_counters){ .stored = total->stored - earlier.stored,
					  .sent = total->sent - earlier.sent,
					  .cpu_microseconds = total->cpu_microseconds - earlier.cpu_microseconds };
}

/* Returns the pause until the next: what the fastest writer would need to reach a reserve, or else a short one. */
static gint64 sample(struct disk_reserve *reserve)
{
	struct process_counters done = list_processes(reserve);
	gint64 safe_ms = G_MAXINT;
	bool adding = false, low = false;

	find_volumes(reserve);
	for (guint i = 0; i < reserve->volumes->len; i++) {
		struct volume *volume = reserve->volumes->pdata[i];

		if (volume_sample(volume, &done, reserve->sandbox->spec->disk_reserve_mb << 20)) {
			stop_whoever_fills(reserve, volume);
			adding = true;
		}
		walk_if_due(reserve, volume);
		safe_ms = MIN(safe_ms, volume_safe_ms(volume));
		low |= volume_is_low(volume);
	}
	if (!low)
		begin_activity(reserve);
	reserve->quiet_pause_ms =
		adding ? SHORTEST_PAUSE_MS : MIN(reserve->quiet_pause_ms * 9 / 8 + 1, LONGEST_QUIET_PAUSE_MS);
	return MAX(safe_ms, reserve->quiet_pause_ms + reserve->members->len / MEMBERS_PER_MS);
}

static bool has_work(const struct disk_reserve *reserve)
{
	return reserve->busy || process_list_has_children(reserve->init);
}

static gboolean on_timer(void *user);

static void schedule(struct disk_reserve *reserve, gint64 pause_ms)
{
	g_clear_handle_id(&reserve->timer, g_source_remove);
	reserve->due = g_get_monotonic_time() + pause_ms * G_TIME_SPAN_MILLISECOND;
	reserve->timer = g_timeout_add((guint)pause_ms, on_timer, reserve);
}

static gboolean on_timer(void *user)
{
	struct disk_reserve *reserve = user;
	gint64 pause_ms = sample(reserve);

	reserve->timer = 0;
	if (has_work(reserve))
		schedule(reserve, pause_ms);
	return G_SOURCE_REMOVE;
}

void disk_reserve_set_busy(struct disk_reserve *reserve, bool busy)
{
	reserve->busy = busy;
	if (!has_work(reserve)) {
		g_clear_handle_id(&reserve->timer, g_source_remove);
		begin_activity(reserve);
		return;
	}
	/* A new command may write at once, but must not put off a sample that is nearly due. */
	reserve->quiet_pause_ms = SHORTEST_PAUSE_MS;
	if (!reserve->timer || reserve->due > g_get_monotonic_time() + FIRST_PAUSE_MS * G_TIME_SPAN_MILLISECOND)
		schedule(reserve, FIRST_PAUSE_MS);
}

gint64 disk_reserve_room(struct disk_reserve *reserve, dev_t device)
{
	find_volumes(reserve);
	return volumes_room(reserve->volumes, device, reserve->sandbox->spec->disk_reserve_mb << 20);
}

struct disk_reserve *disk_reserve_new(const struct sandbox *sandbox, void (*stopped)(guint64 tag, const char *why))
{
	pid_t init = sandbox->init;

	if (!init || !sandbox->spec->disk_reserve_mb || !process_list_is_possible(init))
		return NULL;
	struct disk_reserve *reserve = g_new(struct disk_reserve, 1);

	*reserve = (struct disk_reserve){
		.sandbox = sandbox,
		.stopped = stopped,
		.init = init,
		.volumes = g_ptr_array_new_with_free_func((GDestroyNotify)volume_free),
		.members = g_array_new(FALSE, FALSE, sizeof(struct process_entry)),
		.activity = activity_new(),
	};
	return reserve;
}

void disk_reserve_describe(const struct disk_reserve *reserve, const struct sandbox *sandbox, json_t *description)
{
	if (reserve || !sandbox->spec->disk_reserve_mb)
		return;
	json_object_set_new(json_object_get(description, "limits"), "disk_reserve", json_string("none"));
	json_array_append_new(
		json_object_get(description, "warnings"),
		json_pack(
			"{ss ss}", "problem",
			"the reserve of free disk space does not hold, since the sandbox's processes are out of sight",
			"fix",
			"give --disk, or use the native or nsjail backend, on a kernel with CONFIG_PROC_CHILDREN"));
}

void disk_reserve_free(struct disk_reserve *reserve)
{
	g_clear_handle_id(&reserve->timer, g_source_remove);
	g_clear_handle_id(&reserve->survey_source, g_source_remove);
	box_usage_scan_cancel(&reserve->scan);
	g_ptr_array_unref(reserve->volumes);
	g_array_unref(reserve->members);
	activity_free(reserve->activity);
	g_free(reserve);
}
