#include "box-langbot/sessions/worker.h"

#include <glib.h>

struct task {
	void (*work)(void *state), (*done)(void *state);
	void *state;
};

static const int most_threads[] = { [WORKER_PROBES] = 1, [WORKER_WALKS] = 4 };
static GThreadPool *pools[G_N_ELEMENTS(most_threads)];
static guint unfinished;

static gboolean on_done(void *user)
{
	g_autofree struct task *task = user;

	unfinished--;
	task->done(task->state);
	return G_SOURCE_REMOVE;
}

static void run_task(void *item, void *user G_GNUC_UNUSED)
{
	struct task *task = item;

	task->work(task->state);
	g_idle_add_full(G_PRIORITY_DEFAULT, on_done, task, NULL);
}

void worker_run(enum worker_lane lane, void (*work)(void *state), void (*done)(void *state), void *state)
{
	struct task *task = g_new(struct task, 1);

	*task = (struct task){ work, done, state };
	/* Exclusive, since threads that were started on demand might not be had when the machine is busiest. */
	if (!pools[lane])
		pools[lane] = g_thread_pool_new(run_task, NULL, most_threads[lane], TRUE, NULL);
	unfinished++;
	g_thread_pool_push(pools[lane], task, NULL);
}

bool workers_are_busy(void)
{
	return unfinished > 0;
}
