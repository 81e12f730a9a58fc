/* From the ids in a relay's URL to the process. */
#pragma once

#include "common/serving/http.h"

/* Refuses or accepts the WebSocket of a client that has been let in. `session` is the id as a URL spells it. */
void relay_route_open(struct box_http *http, const char *tenant, const char *session, const char *process);
