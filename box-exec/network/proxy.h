/* box-exec-proxy: a sandbox's only way out under --allow-host. Each connection has a thread. */
#pragma once

#include "box-exec/network/contract.h"
#include "box-exec/network/message.h"

/* The host's own proxy. */
struct upstream {
	struct box_endpoint endpoint;
	char *authorization; /* a header's line, or "" */
};

/* confine.c */

/* Gives up all rights but to resolve names and make IP connections. Call it before any thread starts. */
bool confine_proxy(GError **error);

/* upstream.c */

bool upstream_load(GError **error);
/* NULL where the connection is to be direct. */
const struct upstream *upstream_for(const struct box_endpoint *endpoint, bool is_tunnel);

/* route.c */

extern char **route_rules;

void route_report(const json_t *report);

/*
 * Decides, reports the decision, and connects to the endpoint or, unless it is NULL, to the upstream. Returns a socket,
 * or -1: with BOX_PERMISSION_DENIED if the rules refuse it.
 */
int route_connect(const struct box_endpoint *endpoint, const struct upstream *upstream, const char *protocol,
		  GError **error);

/* connection.c */

void connection_serve(int client);
