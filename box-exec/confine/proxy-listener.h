/* The two ways to get the proxy's listeners into a sandbox. Each suits a backend's `listen_for_proxy`. */
#pragma once

#include "box-exec/network/listeners.h"
#include "box-exec/sandbox.h"

/* The places of listeners_open. */
char **listeners_choose_places(const struct box_spec *spec);

/* For a namespace sandbox: a child of the keeper makes them. */
bool listeners_from_namespace(struct sandbox *sandbox, struct listeners *listeners, GError **error);

/*
 * For a backend that has made and mounted PROXY_DIRECTORY. `launch` starts a second box-init in the sandbox's network
 * with these arguments, which sends them over a socket there.
 */
bool listeners_from_init(struct sandbox *sandbox, bool (*launch)(struct sandbox *, char **arguments, GError **),
			 struct listeners *listeners, GError **error);
