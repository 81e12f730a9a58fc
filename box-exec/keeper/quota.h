/* Taking the sandbox's project quotas, and seeing to it that they do not outlast it. */
#pragma once

/* Once the sandbox has started, and before its first command. */
void quota_start(void);

/* Once no process is left, and what they did has been checked. */
void quota_stop(void);
