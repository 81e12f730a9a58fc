/* Does tasks on spare cores before the caller needs them. A task may add more, and the newest are done first. */
#pragma once

#include <glib.h>

/* Part of the caller's own structure. It starts zeroed. */
struct task {
	GList link;
	enum {
		TASK_WAITING,
		TASK_RUNNING,
		TASK_DONE,
	} state;
	size_t size;
};

/* Does a task, on any thread, and returns the bytes that its result holds. It may call task_append on `more`. */
typedef size_t task_function(struct task *task, GQueue *more, void *data);

void task_append(GQueue *more, struct task *task);

/* Threads start only once there is work for them, with the rights of the thread that calls read_ahead_finish. */
struct read_ahead *read_ahead_new(task_function *run, void *data, struct task *first);

/* Returns when the task is done, which it does itself unless a thread has begun it. Once for each task. */
void read_ahead_finish(struct read_ahead *ahead, struct task *task);

/* Waits for the tasks that are running, and drops the others. */
void read_ahead_free(struct read_ahead *ahead);
