/* Taking the sandbox's project quotas, and seeing to it that they do not outlast it. */
#pragma once

#include <jansson.h>

/* Once the sandbox has started, and before its first command. */
void quota_start(void);

/* Says whether a quota holds the cap, and warns of what the cap leaves out. */
void quota_describe(json_t *description);

/* Once no process is left, and what they did has been checked. */
void quota_stop(void);
