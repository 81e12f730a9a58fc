#include "box-exec/limits/disk/activity.h"

enum {
	SHARE = 4,                 /* whoever did a quarter as much as the busiest is blamed too */
	BUSY_MICROSECONDS = 30000, /* more than a server that is only waiting uses */
};

struct account {
	guint64 tag;
	struct process_counters counters;
	bool exited;
};

struct activity *activity_new(void)
{
	struct activity *activity = g_new0(struct activity, 1);

	activity->accounts = g_array_new(FALSE, TRUE, sizeof(struct account));
	return activity;
}

void activity_free(struct activity *activity)
{
	g_array_unref(activity->accounts);
	g_free(activity);
}

static struct account *account_at(const struct activity *activity, guint index)
{
	return &g_array_index(activity->accounts, struct account, index);
}

static struct account *account_of(struct activity *activity, guint64 tag)
{
	for (guint i = activity->accounts->len; i-- > 0;)
		if (account_at(activity, i)->tag == tag)
			return account_at(activity, i);
	g_array_append_vals(activity->accounts, &(struct account){ .tag = tag }, 1);
	return account_at(activity, activity->accounts->len - 1);
}

static void add_rise(struct process_counters *sum, const struct process_counters *from,
		     const struct process_counters *to)
{
	sum->stored += MAX(to->stored - from->stored, 0);
	sum->sent += MAX(to->sent - from->sent, 0);
	sum->cpu_microseconds += MAX(to->cpu_microseconds - from->cpu_microseconds, 0);
	sum->kernel_microseconds += MAX(to->kernel_microseconds - from->kernel_microseconds, 0);
}

void activity_add(struct activity *activity, const GArray *before, const GArray *after)
{
	static const struct process_counters nothing;
	g_autoptr(GHashTable) earlier = g_hash_table_new(g_int_hash, g_int_equal);

	for (guint i = 0; i < before->len; i++) {
		struct process_entry *member = &g_array_index(before, struct process_entry, i);

		g_hash_table_insert(earlier, &member->pid, &member->counters);
	}
	for (guint i = 0; i < after->len; i++) {
		const struct process_entry *member = &g_array_index(after, struct process_entry, i);
		const struct process_counters *from = g_hash_table_lookup(earlier, &member->pid);

		add_rise(&activity->total, from ? from : &nothing, &member->counters);
		add_rise(&account_of(activity, member->tag)->counters, from ? from : &nothing, &member->counters);
	}
}

void activity_note_exit(struct activity *activity, guint64 tag)
{
	account_of(activity, tag)->exited = true;
}

static gint64 stored(const struct process_counters *counters)
{
	return counters->stored;
}

static gint64 sent(const struct process_counters *counters)
{
	return counters->sent;
}

static gint64 cpu(const struct process_counters *counters)
{
	return counters->cpu_microseconds;
}

/* Blames nobody, and returns false, unless someone's measure is over `least`. */
static bool blame_busiest(const struct activity *activity, gint64 (*measure)(const struct process_counters *counters),
			  gint64 least, GArray *tags)
{
	gint64 most = 0;

	for (guint i = 0; i < activity->accounts->len; i++)
		most = MAX(most, measure(&account_at(activity, i)->counters));
	for (guint i = 0; most > least && i < activity->accounts->len; i++)
		if (measure(&account_at(activity, i)->counters) > most / SHARE)
			g_array_append_val(tags, account_at(activity, i)->tag);
	return most > least;
}

void activity_blame(const struct activity *activity, gint64 bytes, GArray *tags)
{
	bool exits = false;

	if (bytes > 0 && (blame_busiest(activity, stored, bytes / SHARE, tags) ||
			  blame_busiest(activity, sent, bytes / SHARE, tags)))
		return;
	/* No counter shows fallocate or the making of entries, so what is left to go by is who ran. */
	for (guint i = 0; i < activity->accounts->len; i++) {
		if (account_at(activity, i)->exited) {
			g_array_append_val(tags, account_at(activity, i)->tag);
			exits = true;
		}
	}
	blame_busiest(activity, cpu, exits ? BUSY_MICROSECONDS : 0, tags);
}
