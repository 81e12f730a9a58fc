#include "box-checkpoint/upkeep/thin.h"

#include "common/base/file.h"
#include "common/settings/config.h"

#include <fcntl.h>

/* An empty file whose mtime is the time of the latest checkpoint when the store was last weighed. */
#define WEIGHED "weighed"

/* A safety save may alone hold a file, so no amount of work pushes it out. It goes when it is past both of these. */
enum {
	SAFETY_DAYS = 30,
	SAFETY_COUNT = 10,
};

static guint64 max_bytes(void)
{
	return (guint64)box_config_int("checkpoints.max_mb") << 20;
}

static guint count_automatic(const GPtrArray *records)
{
	guint count = 0;

	for (guint i = 0; i < records->len; i++)
		count += ((struct record *)records->pdata[i])->automatic;
	return count;
}

/* How many of the oldest safety saves are to go. */
static guint count_expired(const GPtrArray *records)
{
	gint64 oldest = g_get_real_time() - SAFETY_DAYS * G_TIME_SPAN_DAY;
	guint newer = 0, expired = 0;

	for (guint i = records->len; i-- > 0;) {
		const struct record *record = records->pdata[i];

		expired += record->safety && newer++ >= SAFETY_COUNT && record->time < oldest;
	}
	return expired;
}

static guint64 growth_since_weighed(struct store *store, const GPtrArray *records)
{
	struct stat st = { 0 };
	guint64 growth = 0;

	fstatat(store->root, WEIGHED, &st, 0);
	gint64 weighed = st.st_mtim.tv_sec * G_USEC_PER_SEC + st.st_mtim.tv_nsec / 1000;

	for (guint i = 0; i < records->len; i++) {
		const struct record *record = records->pdata[i];

		growth += record->time > weighed ? record->added_bytes : 0;
	}
	return growth;
}

/* If this fails, as on a full disk, the store is only weighed again sooner. */
static void note_weighed(struct store *store, const struct record *latest)
{
	BOX_AUTO_FD int fd = openat(store->root, WEIGHED, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	struct timespec time = { latest->time / G_USEC_PER_SEC, latest->time % G_USEC_PER_SEC * 1000 };

	futimens(fd, (struct timespec[]){ time, time });
}

static bool thin(struct store *store, guint keep, bool by_size, struct garbage *garbage, GError **error)
{
	g_autoptr(GPtrArray) records = record_list(store, error);

	if (!records)
		return false;
	for (guint i = 0, left = count_automatic(records); left > keep; i++) {
		const struct record *record = records->pdata[i];

		if (record->automatic && !garbage_discard(store, record, garbage, error))
			return false;
		left -= record->automatic;
	}
	for (guint i = 0, left = count_expired(records); left > 0; i++) {
		const struct record *record = records->pdata[i];

		if (record->safety && !garbage_discard(store, record, garbage, error))
			return false;
		left -= record->safety;
	}
	if (by_size && records->len)
		note_weighed(store, records->pdata[records->len - 1]);
	return garbage_collect(store, by_size ? max_bytes() : G_MAXUINT64, garbage, error);
}

bool thin_now(struct store *store, guint keep, struct garbage *garbage, GError **error)
{
	return thin(store, keep, true, garbage, error);
}

bool thin_when_due(struct store *store, GError **error)
{
	g_autoptr(GPtrArray) records = record_list(store, error);
	guint keep = (guint)box_config_int("checkpoints.max_count");
	struct garbage garbage = { 0 };

	if (!records)
		return false;
	/* Deleting files takes no new space, and so never costs a checkpoint that holds them. */
	bool grown = growth_since_weighed(store, records) > max_bytes() / 4;
	bool crowded = count_automatic(records) > keep;

	if (!(grown || crowded || count_expired(records)) || !store_try_exclusive(store) ||
	    thin(store, crowded ? keep - keep / 10 : keep, grown, &garbage, error))
		return true;
	g_prefix_error(error, "cannot thin the checkpoints: ");
	return false;
}
