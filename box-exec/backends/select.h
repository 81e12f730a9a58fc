/* The choice among the backends. */
#pragma once

#include "box-exec/backends/backend.h"

/* Fails for a name that is neither "local" nor a backend's. */
bool backend_check_name(const char *name, GError **error);

/* Whether box's own proxy serves that backend's sandboxes. */
bool backend_has_proxy(const char *name);

/* Starts the backend that the spec names, or for "local" the first that works, and waits until box-init is ready. */
bool sandbox_start(struct sandbox *sandbox, GError **error);

/* Reads box-init's READY, or why it has failed. Only for before the first command. */
bool sandbox_await_ready(const struct sandbox *sandbox, GError **error);

/* Returns once no process of the sandbox is left. Its cgroups stay until sandbox_stop. */
void sandbox_end_processes(struct sandbox *sandbox);
void sandbox_stop(struct sandbox *sandbox);
