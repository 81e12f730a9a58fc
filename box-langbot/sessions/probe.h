/* Whether the configured backend works, found by running a command in it. A success is remembered. */
#pragma once

#include "box-langbot/rpc/call.h"

/* Starts a probe, unless the last one's finding still holds. */
void probe_refresh(void);
/* The same. If one is running, returns true and passes the call to `resume` when it has finished. */
bool probe_await(struct call *call, void (*resume)(struct call *call));

/* The last finding: {name, available}, with a `reason` when it is not. */
json_t *probe_finding(void);

/* Has the next refresh probe again. */
void probe_doubt(void);
void probe_stop(void);
