/* The keeper's side of box-exec/init/wall.h, for a backend that has `shares_network`. */
#pragma once

#include "box-exec/keeper/state.h"

/*
 * Returns once box-init has raised the wall. `listeners` is NULL if there is no gateway. Else it gets the one socket
 * on which the proxy will be handed the sandbox's connections.
 */
bool wall_start(struct sandbox *sandbox, struct listeners *listeners, GError **error);
void wall_stop(void);
