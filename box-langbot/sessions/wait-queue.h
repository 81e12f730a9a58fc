/* Calls that wait in a queue for something else to finish. One that is cancelled leaves the queue. */
#pragma once

#include "box-langbot/rpc/call.h"

void wait_queue_add(GQueue *queue, struct call *call, void (*resume)(struct call *call));

/* Resumes the calls that are waiting now, in order, or with an error fails them. They may join the queue again. */
void wait_queue_release(GQueue *queue, const GError *error);
