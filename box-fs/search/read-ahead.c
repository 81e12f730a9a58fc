#include "box-fs/search/read-ahead.h"
#include "box-fs/search/thread.h"

enum {
	MAX_THREADS = 31,
	TASKS_PER_THREAD = 4, /* fewer are done sooner than a thread starts */
	MAX_BYTES_AHEAD = 1 << 20,
};

struct read_ahead {
	task_function *run;
	void *data;
	GMutex lock;
	GCond work_ready, task_done;
	GQueue waiting;
	size_t bytes_ahead; /* of tasks that are done and not yet asked for */
	bool stopped;
	size_t idle_threads, thread_count, max_threads;
	pthread_t threads[MAX_THREADS];
};

void task_append(GQueue *more, struct task *task)
{
	task->link.data = task;
	g_queue_push_tail_link(more, &task->link);
}

struct read_ahead *read_ahead_new(task_function *run, void *data, struct task *first)
{
	struct read_ahead *ahead = g_new0(struct read_ahead, 1);

	ahead->run = run;
	ahead->data = data;
	ahead->max_threads = MIN(g_get_num_processors() - 1, MAX_THREADS);
	task_append(&ahead->waiting, first);
	return ahead;
}

static bool has_work(const struct read_ahead *ahead)
{
	return ahead->waiting.length > 0 && ahead->bytes_ahead < MAX_BYTES_AHEAD;
}

/* Waking a thread as soon as there is a little room would cost a wake-up for each task. */
static void wake_if_worthwhile(struct read_ahead *ahead)
{
	if (ahead->idle_threads > 0 && ahead->waiting.length > 0 && ahead->bytes_ahead < MAX_BYTES_AHEAD / 2)
		g_cond_signal(&ahead->work_ready);
}

/* The lock is held, and let go meanwhile. */
static void run_task(struct read_ahead *ahead, struct task *task)
{
	GQueue more = G_QUEUE_INIT;

	g_queue_unlink(&ahead->waiting, &task->link);
	task->state = TASK_RUNNING;
	wake_if_worthwhile(ahead);
	g_mutex_unlock(&ahead->lock);
	task->size = ahead->run(task, &more, ahead->data);
	g_mutex_lock(&ahead->lock);
	while (more.length > 0)
		g_queue_push_head_link(&ahead->waiting, g_queue_pop_tail_link(&more));
	task->state = TASK_DONE;
	ahead->bytes_ahead += task->size;
}

static void *work(void *data)
{
	struct read_ahead *ahead = data;

	g_mutex_lock(&ahead->lock);
	while (!ahead->stopped) {
		if (has_work(ahead)) {
			run_task(ahead, g_queue_peek_head(&ahead->waiting));
			g_cond_signal(&ahead->task_done);
		} else {
			ahead->idle_threads++;
			g_cond_wait(&ahead->work_ready, &ahead->lock);
			ahead->idle_threads--;
		}
	}
	g_mutex_unlock(&ahead->lock);
	return NULL;
}

/* Without threads the caller does every task. */
static void add_threads(struct read_ahead *ahead, size_t wanted)
{
	while (ahead->thread_count < MIN(wanted, ahead->max_threads)) {
		if (thread_start(&ahead->threads[ahead->thread_count], ahead->thread_count, work, ahead))
			ahead->thread_count++;
		else
			ahead->max_threads = ahead->thread_count;
	}
}

void read_ahead_finish(struct read_ahead *ahead, struct task *task)
{
	g_mutex_lock(&ahead->lock);
	while (task->state != TASK_DONE) {
		if (task->state == TASK_WAITING)
			run_task(ahead, task);
		else if (has_work(ahead))
			run_task(ahead, g_queue_peek_head(&ahead->waiting));
		else
			g_cond_wait(&ahead->task_done, &ahead->lock);
	}
	ahead->bytes_ahead -= task->size;
	wake_if_worthwhile(ahead);
	size_t wanted = has_work(ahead) ? ahead->waiting.length / TASKS_PER_THREAD : 0;

	g_mutex_unlock(&ahead->lock);
	add_threads(ahead, wanted);
}

void read_ahead_free(struct read_ahead *ahead)
{
	g_mutex_lock(&ahead->lock);
	ahead->stopped = true;
	g_mutex_unlock(&ahead->lock);
	g_cond_broadcast(&ahead->work_ready);
	for (size_t i = 0; i < ahead->thread_count; i++)
		pthread_join(ahead->threads[i], NULL);
	g_free(ahead);
}
