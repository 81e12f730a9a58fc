#include "box-exec/keeper/sweep.h"

#include "box-exec/keeper/scratch.h"
#include "box-exec/keeper/session.h"
#include "box-exec/keeper/state.h"
#include "box-exec/keeper/undo.h"
#include "common/client/keeper.h"
#include "common/client/session-record.h"
#include "common/workspace/project.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	FEW_SANDBOXES = 32,
	DELAY_MS = 1000,
	SHORTEST_INTERVAL_SEC = 10,
};

static guint put_off;

/* This empty file exists while there are many sandboxes. Its time is that of the last sweep. */
static char *stamp_path(void)
{
	return g_build_filename(keeper.sandbox.spec->private_path, "swept", NULL);
}

/* Returns whether there are many sandboxes. */
static bool sweep(bool with_records)
{
	struct scratch_count count = scratch_remove_leftovers(&keeper.sandbox);

	if (count.leftovers > 0) {
		box_keeper_remove_dead_sockets();
		undo_after_killed(true);
		box_projects_sweep(keeper.sandbox.spec->private_path);
	}
	if (with_records)
		box_records_prune(keeper.sandbox.spec);
	return count.in_use > FEW_SANDBOXES;
}

static bool is_due(const struct stat *stamp)
{
	return llabs(g_get_real_time() / G_USEC_PER_SEC - stamp->st_mtime) >= SHORTEST_INTERVAL_SEC;
}

static gboolean sweep_among_many(void *user G_GNUC_UNUSED)
{
	g_autofree char *stamp = stamp_path();
	struct stat st;

	put_off = 0;
	if (stat(stamp, &st) < 0 || !is_due(&st))
		return G_SOURCE_REMOVE;
	utimensat(AT_FDCWD, stamp, NULL, 0);
	if (!sweep(true))
		unlink(stamp);
	box_keeper_count_sessions();
	return G_SOURCE_REMOVE;
}

static gboolean sweep_or_put_off(void *user G_GNUC_UNUSED)
{
	g_autofree char *stamp = stamp_path();
	struct stat st;
	bool many = stat(stamp, &st) == 0;

	if (many && !scratch_has_more_than(&keeper.sandbox, FEW_SANDBOXES))
		many = unlink(stamp) < 0 && errno != ENOENT;
	if (many) {
		if (is_due(&st))
			put_off = g_timeout_add(DELAY_MS, sweep_among_many, NULL);
	} else if (!keeper.end && sweep(session_has_record())) {
		mknod(stamp, S_IFREG | 0600, 0);
	}
	return G_SOURCE_REMOVE;
}

void sweep_schedule(void)
{
	/* By then the first command is on its way, and need not wait for this. */
	g_idle_add_full(G_PRIORITY_HIGH, sweep_or_put_off, NULL, NULL);
}

void sweep_finish(void)
{
	if (put_off) {
		g_source_remove(put_off);
		sweep_among_many(NULL);
	}
}
