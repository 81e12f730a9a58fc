#include "box-langbot/sessions/wait-queue.h"

#include "box-langbot/sessions/refusal.h"

struct waiter {
	GQueue *queue;
	struct call *call;
	void (*resume)(struct call *call);
};

static void leave(void *state)
{
	struct waiter *waiter = state;

	g_queue_remove(waiter->queue, waiter);
	g_free(waiter);
}

void wait_queue_add(GQueue *queue, struct call *call, void (*resume)(struct call *call))
{
	struct waiter *waiter = g_new(struct waiter, 1);

	*waiter = (struct waiter){ queue, call, resume };
	call->cancel = leave;
	call->state = waiter;
	g_queue_push_tail(queue, waiter);
}

void wait_queue_release(GQueue *queue, const GError *error)
{
	/* A resumed call may free whatever holds the queue. */
	GQueue released = *queue;

	g_queue_init(queue);
	for (const GList *link = released.head; link; link = link->next)
		((struct waiter *)link->data)->queue = &released;
	while (released.head) {
		g_autofree struct waiter *waiter = g_queue_pop_head(&released);

		waiter->call->cancel = NULL;
		if (error)
			refuse_call(waiter->call, error);
		else
			waiter->resume(waiter->call);
	}
}
