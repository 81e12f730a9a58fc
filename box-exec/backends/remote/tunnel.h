/* box's end of box-exec/lanes.h, in a thread that connects again after each break. */
#pragma once

#include "box-exec/backends/remote/sandbox.h"
#include "box-exec/lanes.h"

struct tunnel;

/* Fills in a socket for each lane, for the caller to own. They end when the sandbox does, or `cancel` is readable. */
struct tunnel *tunnel_open(const struct remote_sandbox *sandbox, int cancel, int *sockets, GError **error);

/* After cancelling. Sets *error if the tunnel had failed by itself. */
void tunnel_free(struct tunnel *tunnel, GError **error);

/* Whether box-init has long acknowledged nothing on a connection that worked. A busy one still acknowledges. */
bool tunnel_is_stuck(const struct tunnel *tunnel);
