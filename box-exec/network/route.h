/* From a host that a command asks for to a connection, or a refusal. */
#pragma once

#include "box-exec/network/upstream.h"
#include "common/base/error.h"

void route_report(const json_t *report);

/* An upstream would look a name up again, so it is given the address that was checked, unless a rule has the name. */
bool route_pins_address(const struct box_endpoint *endpoint);

/*
 * Decides, reports the decision, and connects to the endpoint or, unless it is NULL, to the upstream. Returns a socket,
 * or -1: with BOX_PERMISSION_DENIED if the rules refuse it. Unless it is NULL, *target is set to what the upstream
 * is to be asked for.
 */
int route_connect(const struct box_endpoint *endpoint, const struct upstream *upstream, const char *protocol,
		  struct box_endpoint *target, GError **error);
