/* box_get_storage_analysis: how much a tenant's workspace and sessions hold. The counting is done in a thread. */
#pragma once

#include "box-langbot/rpc/call.h"

void storage_serve(struct call *call);

/* Cuts short the counts that are running, and waits for their threads. */
void storage_stop(void);
