/* The host's proxy variables, read as curl reads them. */
#pragma once

#include "common/settings/hosts.h"

/* The host's own proxy. */
struct upstream {
	struct box_endpoint endpoint;
	char *authorization; /* a header's line, or "" */
};

bool upstream_load(GError **error);
/* NULL where the connection is to be direct. */
const struct upstream *upstream_for(const struct box_endpoint *endpoint, bool is_tunnel);
