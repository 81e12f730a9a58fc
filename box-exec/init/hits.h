/* In a container only box-init can see the cgroup, so it counts the limits' hits in the keeper's place. */
#pragma once

#include "box-exec/init/state.h"

extern bool hits_wanted;

struct box_hits hits_count(void);
void hits_report(const struct command *command);
