/* The runtime as a whole: its start and end, its settings, its health and its status. */
#pragma once

#include "box-langbot/rpc/call.h"

extern const struct action runtime_actions[];

/* Before serving: takes in $LANGBOT_BOX_CONFIG, and makes the sessions end with this process. */
bool runtime_start(GError **error);
/* Stops every session of this server, running the main loop until they are gone. */
void runtime_stop(void);

/* The bodies of /healthz and /readyz. Neither waits for anything. */
json_t *runtime_health(void);
json_t *runtime_readiness(void);
