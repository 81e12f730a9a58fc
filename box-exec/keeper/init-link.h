/* The frames that come from box-init, which the keeper distrusts: commands' output and their ends. */
#pragma once

#include "box-exec/keeper/state.h"

extern const struct box_link_handlers init_handlers;

/* Goes on with a command whose result has waited for a walk of the disk. It may be freed. */
void init_link_resume_exit(struct command *command);
