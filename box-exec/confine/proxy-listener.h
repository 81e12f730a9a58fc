/* The two ways in which a sandbox's loopback leads to the proxy. Each suits a backend's `listen_for_proxy`. */
#pragma once

#include "box-exec/sandbox.h"

/* For a namespace sandbox: a listener on that loopback itself. */
int listener_in_namespace(const struct sandbox *sandbox, GError **error);

/* For a backend that has made and mounted PROXY_DIRECTORY: a Unix socket, to which box-init forwards. */
int listener_in_directory(const struct sandbox *sandbox, GError **error);
